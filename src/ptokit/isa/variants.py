"""Names that Ascend's manual gives a page, but that are uses of another instruction and not functions."""

from typing import NamedTuple

from ptokit.isa.families import block_products, block_quantise
from ptokit.isa.model import Form


class Variant(NamedTuple):
    form: Form  # The instruction's, with the variant's summary and example.
    call: str


VARIANTS = {
    "TQUANT_DN": Variant(block_quantise.DOWN_COLUMNS, "TQUANT with axis=0"),
    "TQUANT_HIF4": Variant(block_quantise.TO_HIF4, "TQUANT with alg=pto.MxQuantAlg.Hif4"),
    "TMATMUL_MX_HIF4": Variant(block_products.OF_HIF4, "TMATMUL_MX on tiles of pto.hifloat4x2"),
}
