"""Instructions that change no tile and no tensor."""

from ptokit.dtypes import F32, U64
from ptokit.ir import Pipe, TileType
from ptokit.isa.costs import ISSUE_ONLY
from ptokit.isa.families.shared.operands import TRANSFER_TYPES, on_targets
from ptokit.isa.model import Data, Form, Kind, Operand
from ptokit.isa.traits import Trait


def _print(src: Data) -> None:
    print(f"{src.tile.name if src.tile else 'view'}: {src.dtype} {src.rows} × {src.cols}\n{src.read()}")


_UNREAD = "Every quantising move takes its scale as an operand, so in ptokit this register changes no result."

FORMS = (
    Form(
        "SET_QUANT_SCALAR",
        "setup",
        "Set the core's register for one quantisation scale.",
        (Operand("pre_quant", Kind.SCALAR, dtype=F32),),
        reference=lambda pre_quant: None,
        expand=lambda pre_quant: (),
        types=on_targets((F32,)),
        typed="pre_quant",
        pipe=Pipe.S,
        traits=Trait.HINT,
        costs=ISSUE_ONLY,
        rulings=(_UNREAD,),
    ),
    Form(
        "SET_QUANT_VECTOR",
        "setup",
        "Point the core's register for per-column quantisation scales at a Scaling tile.",
        (Operand("fp", locations=(TileType.Scaling,)),),
        reference=lambda fp: None,
        expand=lambda fp: (),
        types=on_targets((U64, F32), (U64,), (U64,)),
        typed="fp",
        pipe=Pipe.S,
        traits=Trait.HINT,
        costs=ISSUE_ONLY,
        rulings=(_UNREAD,),
    ),
    *(
        Form(
            "TPRINT",
            "setup",
            f"Print {what}, for debugging.",
            (Operand("src", kind, locations=tuple(TileType)),),
            reference=_print,
            expand=lambda src: (),
            types=TRANSFER_TYPES,
            typed="src",
            pipe=Pipe.S,
            traits=Trait.DEBUGGING | Trait.ANY_LAYOUT,
            costs=ISSUE_ONLY,
            rulings=("Only the simulator prints; native code skips the instruction.",),
        )
        for kind, what in ((Kind.TILE, "a tile's valid region"), (Kind.VIEW, "a view of a tensor"))
    ),
)
