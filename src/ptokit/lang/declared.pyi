# Written by tools/gen_reference.py from the declarations in ptokit.isa. Do not edit.
# fmt: off
# isort: skip_file
# ruff: noqa: F401
from collections.abc import Sequence
from typing import SupportsFloat, SupportsIndex, TypeAlias, overload

from ptokit.ir import Event, PadValue, Pipe
from ptokit.lang.types import AsyncEvent, ConvTile, Fifo, Group, Session, Tensor, Tile
from ptokit.isa.enums import AtomicType as AtomicType
from ptokit.isa.enums import CmpMode as CmpMode
from ptokit.isa.enums import Coalesce as Coalesce
from ptokit.isa.enums import Direction as Direction
from ptokit.isa.enums import DmaEngine as DmaEngine
from ptokit.isa.enums import GatherAxis as GatherAxis
from ptokit.isa.enums import GatherOOB as GatherOOB
from ptokit.isa.enums import HistByte as HistByte
from ptokit.isa.enums import Layout as Layout
from ptokit.isa.enums import MaskPattern as MaskPattern
from ptokit.isa.enums import MxQuantAlg as MxQuantAlg
from ptokit.isa.enums import NotifyOp as NotifyOp
from ptokit.isa.enums import Peers as Peers
from ptokit.isa.enums import ReduceOp as ReduceOp
from ptokit.isa.enums import ReluPreMode as ReluPreMode
from ptokit.isa.enums import RoundMode as RoundMode
from ptokit.isa.enums import SaturationMode as SaturationMode
from ptokit.isa.enums import ScatterAtomicOp as ScatterAtomicOp
from ptokit.isa.enums import ScatterConflict as ScatterConflict
from ptokit.isa.enums import ScatterOOB as ScatterOOB
from ptokit.isa.enums import SetFmatrixMode as SetFmatrixMode
from ptokit.isa.enums import SyncCoreType as SyncCoreType
from ptokit.isa.enums import TileSplitAxis as TileSplitAxis
from ptokit.isa.enums import WaitCmp as WaitCmp

_Wait: TypeAlias = Event | Sequence[Event | None] | None

def TADD(dst: Tile, src0: Tile, src1: Tile, *, wait: _Wait = None) -> Event:
    """dst[r, c] = src0[r, c] + src1[r, c].

    The valid region of each source must hold every element that is read for dst's valid region.
    """
def TSUB(dst: Tile, src0: Tile, src1: Tile, *, wait: _Wait = None) -> Event:
    """dst[r, c] = src0[r, c] - src1[r, c].

    The valid region of each source must hold every element that is read for dst's valid region.
    """
def TMUL(dst: Tile, src0: Tile, src1: Tile, *, wait: _Wait = None) -> Event:
    """dst[r, c] = src0[r, c] * src1[r, c].

    The valid region of each source must hold every element that is read for dst's valid region.
    """
def TMIN(dst: Tile, src0: Tile, src1: Tile, *, wait: _Wait = None) -> Event:
    """dst[r, c] = min(src0[r, c], src1[r, c]).

    The valid region of each source must hold every element that is read for dst's valid region.
    """
def TMAX(dst: Tile, src0: Tile, src1: Tile, *, wait: _Wait = None) -> Event:
    """dst[r, c] = max(src0[r, c], src1[r, c]).

    The valid region of each source must hold every element that is read for dst's valid region.
    """
def TDIV(dst: Tile, src0: Tile, src1: Tile, *, wait: _Wait = None) -> Event:
    """dst[r, c] = src0[r, c] / src1[r, c].

    The valid region of each source must hold every element that is read for dst's valid region. An integer
    divisor of zero is a fault.
    """
def TFMOD(dst: Tile, src0: Tile, src1: Tile, *, wait: _Wait = None) -> Event:
    """dst[r, c] = the remainder of src0[r, c] / src1[r, c] that has the dividend's sign.

    The valid region of each source must hold every element that is read for dst's valid region. An integer
    divisor of zero is a fault. With a target, dst may not be src0, since the chips then give zeros.
    """
def TREM(dst: Tile, src0: Tile, src1: Tile, tmp: Tile | None = None, *, wait: _Wait = None) -> Event:
    """dst[r, c] = the remainder of src0[r, c] / src1[r, c] that has the divisor's sign.

    The valid region of each source must hold every element that is read for dst's valid region. An integer
    divisor of zero is a fault.
    """
def TPRELU(dst: Tile, src0: Tile, src1: Tile, tmp: Tile | None = None, *, wait: _Wait = None) -> Event:
    """dst[r, c] = src0[r, c] if it is above zero, else src0[r, c] * src1[r, c].

    The valid region of each source must hold every element that is read for dst's valid region.
    """
def TFMA(dst: Tile, src0: Tile, src1: Tile, src2: Tile, *, wait: _Wait = None) -> Event:
    """dst[r, c] = src0[r, c] * src1[r, c] + src2[r, c].

    An extension: Ascend has no intrinsic for it. The valid region of each source must hold every element that is
    read for dst's valid region.
    """
def TMADD(dst: Tile, src0: Tile, src1: Tile, *, wait: _Wait = None) -> Event:
    """dst[r, c] = src0[r, c] * dst[r, c] + src1[r, c].

    The valid region of each source must hold every element that is read for dst's valid region.
    """
def TMULA(dst: Tile, src0: Tile, src1: Tile, *, wait: _Wait = None) -> Event:
    """dst[r, c] = src0[r, c] * src1[r, c] + dst[r, c].

    The valid region of each source must hold every element that is read for dst's valid region.
    """
def TABS(dst: Tile, src: Tile, *, wait: _Wait = None) -> Event:
    """dst[r, c] = |src[r, c]|.

    The valid region of each source must hold every element that is read for dst's valid region.
    """
def TNEG(dst: Tile, src: Tile, *, wait: _Wait = None) -> Event:
    """dst[r, c] = -src[r, c].

    The valid region of each source must hold every element that is read for dst's valid region.
    """
def TRELU(dst: Tile, src: Tile, *, wait: _Wait = None) -> Event:
    """dst[r, c] = max(src[r, c], 0).

    The valid region of each source must hold every element that is read for dst's valid region.
    """
def TSQRT(dst: Tile, src: Tile, *, wait: _Wait = None) -> Event:
    """dst[r, c] = √src[r, c].

    The valid region of each source must hold every element that is read for dst's valid region.
    """
def TRECIP(dst: Tile, src: Tile, *, wait: _Wait = None) -> Event:
    """dst[r, c] = 1 / src[r, c].

    The valid region of each source must hold every element that is read for dst's valid region.
    """
def TADDS(dst: Tile, src: Tile, scalar: SupportsFloat, *, wait: _Wait = None) -> Event:
    """dst[r, c] = src[r, c] + scalar.

    The valid region of each source must hold every element that is read for dst's valid region.
    """
def TSUBS(dst: Tile, src: Tile, scalar: SupportsFloat, *, wait: _Wait = None) -> Event:
    """dst[r, c] = src[r, c] - scalar.

    The valid region of each source must hold every element that is read for dst's valid region.
    """
def TMULS(dst: Tile, src: Tile, scalar: SupportsFloat, *, wait: _Wait = None) -> Event:
    """dst[r, c] = src[r, c] * scalar.

    The valid region of each source must hold every element that is read for dst's valid region.
    """
def TMINS(dst: Tile, src: Tile, scalar: SupportsFloat, *, wait: _Wait = None) -> Event:
    """dst[r, c] = min(src[r, c], scalar).

    The valid region of each source must hold every element that is read for dst's valid region.
    """
def TMAXS(dst: Tile, src: Tile, scalar: SupportsFloat, *, wait: _Wait = None) -> Event:
    """dst[r, c] = max(src[r, c], scalar).

    The valid region of each source must hold every element that is read for dst's valid region.
    """
@overload
def TDIVS(dst: Tile, src: Tile, scalar: SupportsFloat, *, wait: _Wait = None) -> Event:
    """dst[r, c] = src[r, c] / scalar.

    The valid region of each source must hold every element that is read for dst's valid region. An integer
    divisor of zero is a fault.
    """
@overload
def TDIVS(dst: Tile, scalar: SupportsFloat, src: Tile, *, wait: _Wait = None) -> Event:
    """dst[r, c] = scalar / src[r, c].

    The valid region of each source must hold every element that is read for dst's valid region. An integer
    divisor of zero is a fault.
    """
def TFMODS(dst: Tile, src: Tile, scalar: SupportsFloat, *, wait: _Wait = None) -> Event:
    """dst[r, c] = the remainder of src[r, c] / scalar that has the dividend's sign.

    The valid region of each source must hold every element that is read for dst's valid region. An integer
    divisor of zero is a fault.
    """
def TREMS(dst: Tile, src: Tile, scalar: SupportsFloat, tmp: Tile | None = None, *, wait: _Wait = None) -> Event:
    """dst[r, c] = the remainder of src[r, c] / scalar that has the divisor's sign.

    The valid region of each source must hold every element that is read for dst's valid region. An integer
    divisor of zero is a fault.
    """
def TLRELU(dst: Tile, src: Tile, scalar: SupportsFloat, *, wait: _Wait = None) -> Event:
    """dst[r, c] = src[r, c] if it is above zero, else src[r, c] * scalar.

    The valid region of each source must hold every element that is read for dst's valid region.
    """
def TAXPY(dst: Tile, src: Tile, scalar: SupportsFloat, *, wait: _Wait = None) -> Event:
    """dst[r, c] = src[r, c] * scalar + dst[r, c].

    The valid region of each source must hold every element that is read for dst's valid region.
    """
def TEXPANDS(dst: Tile, scalar: SupportsFloat, *, wait: _Wait = None) -> Event:
    """dst[r, c] = scalar."""
def TAND(dst: Tile, src0: Tile, src1: Tile, *, wait: _Wait = None) -> Event:
    """dst[r, c] = src0[r, c] & src1[r, c].

    The valid region of each source must hold every element that is read for dst's valid region.
    """
def TOR(dst: Tile, src0: Tile, src1: Tile, *, wait: _Wait = None) -> Event:
    """dst[r, c] = src0[r, c] | src1[r, c].

    The valid region of each source must hold every element that is read for dst's valid region.
    """
def TXOR(dst: Tile, src0: Tile, src1: Tile, tmp: Tile | None = None, *, wait: _Wait = None) -> Event:
    """dst[r, c] = src0[r, c] ^ src1[r, c].

    The valid region of each source must hold every element that is read for dst's valid region.
    """
def TSHL(dst: Tile, src0: Tile, src1: Tile, *, wait: _Wait = None) -> Event:
    """dst[r, c] = src0[r, c] << src1[r, c].

    The valid region of each source must hold every element that is read for dst's valid region.
    """
def TSHR(dst: Tile, src0: Tile, src1: Tile, *, wait: _Wait = None) -> Event:
    """dst[r, c] = src0[r, c] >> src1[r, c], copying the sign bit of a signed type.

    The valid region of each source must hold every element that is read for dst's valid region.
    """
def TNOT(dst: Tile, src: Tile, *, wait: _Wait = None) -> Event:
    """dst[r, c] = ~src[r, c].

    The valid region of each source must hold every element that is read for dst's valid region.
    """
def TANDS(dst: Tile, src: Tile, scalar: SupportsFloat, *, wait: _Wait = None) -> Event:
    """dst[r, c] = src[r, c] & scalar.

    The valid region of each source must hold every element that is read for dst's valid region.
    """
def TORS(dst: Tile, src: Tile, scalar: SupportsFloat, *, wait: _Wait = None) -> Event:
    """dst[r, c] = src[r, c] | scalar.

    The valid region of each source must hold every element that is read for dst's valid region.
    """
def TXORS(dst: Tile, src: Tile, scalar: SupportsFloat, tmp: Tile | None = None, *, wait: _Wait = None) -> Event:
    """dst[r, c] = src[r, c] ^ scalar.

    The valid region of each source must hold every element that is read for dst's valid region.
    """
def TSHLS(dst: Tile, src: Tile, scalar: SupportsFloat, *, wait: _Wait = None) -> Event:
    """dst[r, c] = src[r, c] << scalar.

    The valid region of each source must hold every element that is read for dst's valid region.
    """
def TSHRS(dst: Tile, src: Tile, scalar: SupportsFloat, *, wait: _Wait = None) -> Event:
    """dst[r, c] = src[r, c] >> scalar, copying the sign bit of a signed type.

    The valid region of each source must hold every element that is read for dst's valid region.
    """
def TSLL(dst: Tile, src: Tile, shamt: SupportsIndex, *, wait: _Wait = None) -> Event:
    """dst[r, c] = src[r, c] << shamt.

    An extension: Ascend has no intrinsic for it. The valid region of each source must hold every element that is
    read for dst's valid region.
    """
def TSRL(dst: Tile, src: Tile, shamt: SupportsIndex, *, wait: _Wait = None) -> Event:
    """dst[r, c] = src[r, c] >> shamt, filling with zeros on signed types too.

    An extension: Ascend has no intrinsic for it. The valid region of each source must hold every element that is
    read for dst's valid region.
    """
def TEXP(dst: Tile, src: Tile, *, wait: _Wait = None) -> Event:
    """dst[r, c] = exp(src[r, c]).

    The valid region of each source must hold every element that is read for dst's valid region.
    """
def TLOG(dst: Tile, src: Tile, *, wait: _Wait = None) -> Event:
    """dst[r, c] = ln(src[r, c]).

    The valid region of each source must hold every element that is read for dst's valid region.
    """
def TRSQRT(dst: Tile, src: Tile, tmp: Tile | None = None, *, wait: _Wait = None) -> Event:
    """dst[r, c] = 1 / √src[r, c].

    The valid region of each source must hold every element that is read for dst's valid region.
    """
def TPOW(dst: Tile, src0: Tile, src1: Tile, tmp: Tile | None = None, *, wait: _Wait = None) -> Event:
    """dst[r, c] = src0[r, c] ** src1[r, c].

    The valid region of each source must hold every element that is read for dst's valid region.
    """
def TPOWS(dst: Tile, src: Tile, scalar: SupportsFloat, tmp: Tile | None = None, *, wait: _Wait = None) -> Event:
    """dst[r, c] = src[r, c] ** scalar.

    The valid region of each source must hold every element that is read for dst's valid region.
    """
def TCMP(dst: Tile, src0: Tile, src1: Tile, mode: CmpMode, *, wait: _Wait = None) -> Event:
    """Bit c of row r of dst = whether src0[r, c] stands to src1[r, c] as mode says.

    The comparison ranges over the valid region of src0. A predicate is a uint8 or uint32 tile whose valid region
    has at least a bit for each position. On a2a3, int32 is compared only for equality.
    """
@overload
def TCMPS(dst: Tile, src: Tile, scalar: SupportsFloat, mode: CmpMode, *, wait: _Wait = None) -> Event:
    """Bit c of row r of dst = whether src[r, c] stands to scalar as mode says.

    The comparison ranges over the valid region of src. A predicate is a uint8 or uint32 tile whose valid region
    has at least a bit for each position. On a2a3, int32 is compared only for equality.
    """
@overload
def TCMPS(dst: Tile, src0: Tile, src1: Tile, mode: CmpMode, *, wait: _Wait = None) -> Event:
    """Bit c of row r of dst = whether src0[r, c] stands to src1[0, 0] as mode says.

    The comparison ranges over the valid region of src0. A predicate is a uint8 or uint32 tile whose valid region
    has at least a bit for each position. On a2a3, int32 is compared only for equality.
    """
def TSEL(dst: Tile, mask: Tile, src0: Tile, src1: Tile, tmp: Tile | None = None, *, wait: _Wait = None) -> Event:
    """dst[r, c] = src0[r, c] if bit c of row r of mask is set, else src1[r, c].

    The valid region of each source must hold every element that is read for dst's valid region. A predicate is a
    uint8 or uint32 tile whose valid region has at least a bit for each position.
    """
@overload
def TSELS(
    dst: Tile, mask: Tile, src: Tile, scalar: SupportsFloat, *, tmp: Tile | None = None, wait: _Wait = None
) -> Event:
    """dst[r, c] = src[r, c] if bit c of row r of mask is set, else scalar.

    The valid region of each source must hold every element that is read for dst's valid region. A predicate is a
    uint8 or uint32 tile whose valid region has at least a bit for each position.
    """
@overload
def TSELS(dst: Tile, mask: Tile, src: Tile, tmp: Tile, scalar: SupportsFloat, *, wait: _Wait = None) -> Event:
    """dst[r, c] = src[r, c] if bit c of row r of mask is set, else scalar.

    The valid region of each source must hold every element that is read for dst's valid region. A predicate is a
    uint8 or uint32 tile whose valid region has at least a bit for each position.
    """
def TPARTSEL(dst: Tile, mask: Tile, src0: Tile, src1: Tile, tmp: Tile | None = None, *, wait: _Wait = None) -> Event:
    """dst[r, c] = src0[r, c] if bit c of row r of mask is set, else src1[r, c].

    The valid region of each source must hold every element that is read for dst's valid region. A predicate is a
    uint8 or uint32 tile whose valid region has at least a bit for each position.
    """
@overload
def TCVT(
    dst: Tile, src: Tile, mode: RoundMode = RoundMode.CAST_NONE, saturation: SaturationMode = SaturationMode.OFF, *,
    tmp: Tile | None = None, wait: _Wait = None
) -> Event:
    """dst[r, c] = src[r, c] in dst's type, rounded once as mode says, and clamped if saturation is ON.

    The valid region of each source must hold every element that is read for dst's valid region. A chip converts
    only some pairs of types, has CAST_ODD only from float32 to float16, and lacks CAST_HALF_UP.
    """
@overload
def TCVT(
    dst: Tile, src: Tile, tmp: Tile, mode: RoundMode = RoundMode.CAST_NONE,
    saturation: SaturationMode = SaturationMode.OFF, *, wait: _Wait = None
) -> Event:
    """dst[r, c] = src[r, c] in dst's type, rounded once as mode says, and clamped if saturation is ON.

    The valid region of each source must hold every element that is read for dst's valid region. A chip converts
    only some pairs of types, has CAST_ODD only from float32 to float16, and lacks CAST_HALF_UP.
    """
@overload
def TQUANT(dst: Tile, src: Tile, scale: Tile, *, wait: _Wait = None) -> Event:
    """dst[r, c] = src[r, c] * scale[r, 0], rounded to nearest even and clamped.

    The valid region of each source must hold every element that is read for dst's valid region.
    """
@overload
def TQUANT(dst: Tile, src: Tile, scale: Tile, offset: Tile, *, wait: _Wait = None) -> Event:
    """dst[r, c] = src[r, c] * scale[r, 0] + offset[r, 0], rounded to nearest even and clamped.

    The valid region of each source must hold every element that is read for dst's valid region.
    """
@overload
def TQUANT(
    dst: Tile, src: Tile, scale: SupportsFloat, zero_point: SupportsIndex, mode: RoundMode = RoundMode.CAST_RINT,
    saturation: SaturationMode = SaturationMode.ON, *, wait: _Wait = None
) -> Event:
    """dst[r, c] = src[r, c] * scale + zero_point, rounded as mode says, and clamped if saturation is ON.

    The valid region of each source must hold every element that is read for dst's valid region. src is float32.
    zero_point lies within ±65535.
    """
@overload
def TQUANT(
    dst: Tile, src: Tile, exp: Tile, alg: MxQuantAlg, axis: SupportsIndex = 1, interleave: bool = False, *,
    wait: _Wait = None
) -> Event:
    """Quantise to a block format: exp gets a scale for each group of src, and dst the elements divided by it.

    An MX group is 32 columns with axis=1, or 32 rows with axis=0. exp has src's shape with one float8_e8m0 or
    uint8 for each group. With axis=1, an exp of one row takes the scales of src's rows one after another. With
    interleave, which needs axis=0 and rows in 64s, the scale of group g in column c is exp[g / 2, 2c + g mod 2].
    For MXFP8, dst is float8_e4m3fn, or its bits in int8 or uint8. For MXFP4 it is float4_e2m1x2 and half as wide
    as src, which on a chip is not float32. For HiF4, which no target has, src is bfloat16, axis is 1, dst is
    hifloat4x2, and exp is uint8.
    """
@overload
def TQUANT(
    dst: Tile, src: Tile, exp: Tile, max: Tile, scaling: Tile, alg: MxQuantAlg, axis: SupportsIndex = 1,
    interleave: bool = False, *, wait: _Wait = None
) -> Event:
    """Quantise to a block format with Ascend's operands, of which max and scaling are scratch.

    An MX group is 32 columns with axis=1, or 32 rows with axis=0. exp has src's shape with one float8_e8m0 or
    uint8 for each group. With axis=1, an exp of one row takes the scales of src's rows one after another. With
    interleave, which needs axis=0 and rows in 64s, the scale of group g in column c is exp[g / 2, 2c + g mod 2].
    For MXFP8, dst is float8_e4m3fn, or its bits in int8 or uint8. For MXFP4 it is float4_e2m1x2 and half as wide
    as src, which on a chip is not float32. For HiF4, which no target has, src is bfloat16, axis is 1, dst is
    hifloat4x2, and exp is uint8. max and scaling have an element for each group.
    """
@overload
def TDEQUANT(dst: Tile, src: Tile, scale: Tile, offset: Tile, *, wait: _Wait = None) -> Event:
    """dst[r, c] = (src[r, c] - offset[r, 0]) * scale[r, 0].

    The valid region of each source must hold every element that is read for dst's valid region. dst is float32.
    """
@overload
def TDEQUANT(
    dst: Tile, src: Tile, scale: SupportsFloat, zero_point: SupportsIndex, mode: RoundMode = RoundMode.CAST_RINT, *,
    wait: _Wait = None
) -> Event:
    """dst[r, c] = (src[r, c] - zero_point) * scale.

    The valid region of each source must hold every element that is read for dst's valid region. dst is float32.
    zero_point lies within ±65535.
    """
@overload
def TROWSUM(dst: Tile, src: Tile, striped: bool = False, *, tmp: Tile | None = None, wait: _Wait = None) -> Event:
    """dst[r, 0] = the sum of row r of src.

    The reduction ranges over src's valid region, and a result's valid region need only be large enough.
    """
@overload
def TROWSUM(dst: Tile, src: Tile, tmp: Tile, striped: bool = False, *, wait: _Wait = None) -> Event:
    """dst[r, 0] = the sum of row r of src.

    The reduction ranges over src's valid region, and a result's valid region need only be large enough.
    """
def TROWPROD(dst: Tile, src: Tile, tmp: Tile | None = None, *, wait: _Wait = None) -> Event:
    """dst[r, 0] = the product of row r of src.

    The reduction ranges over src's valid region, and a result's valid region need only be large enough.
    """
def TROWMAX(dst: Tile, src: Tile, tmp: Tile | None = None, *, wait: _Wait = None) -> Event:
    """dst[r, 0] = the greatest of row r of src.

    The reduction ranges over src's valid region, and a result's valid region need only be large enough.
    """
@overload
def TROWARGMAX(dst: Tile, src: Tile, *, tmp: Tile | None = None, wait: _Wait = None) -> Event:
    """dst[r, 0] = the position of the greatest of row r of src.

    The reduction ranges over src's valid region, and a result's valid region need only be large enough. Positions
    are int32 or uint32, or 64 bits wide without a target. There is at least one element to choose from.
    """
@overload
def TROWARGMAX(dst: Tile, dst_index: Tile, src: Tile, tmp: Tile | None = None, *, wait: _Wait = None) -> Event:
    """dst[r, 0] = the greatest of row r of src, and dst_index[r, 0] its position.

    The reduction ranges over src's valid region, and a result's valid region need only be large enough. Positions
    are int32 or uint32, or 64 bits wide without a target. There is at least one element to choose from.
    """
def TROWMIN(dst: Tile, src: Tile, tmp: Tile | None = None, *, wait: _Wait = None) -> Event:
    """dst[r, 0] = the least of row r of src.

    The reduction ranges over src's valid region, and a result's valid region need only be large enough.
    """
@overload
def TROWARGMIN(dst: Tile, src: Tile, *, tmp: Tile | None = None, wait: _Wait = None) -> Event:
    """dst[r, 0] = the position of the least of row r of src.

    The reduction ranges over src's valid region, and a result's valid region need only be large enough. Positions
    are int32 or uint32, or 64 bits wide without a target. There is at least one element to choose from.
    """
@overload
def TROWARGMIN(dst: Tile, dst_index: Tile, src: Tile, tmp: Tile | None = None, *, wait: _Wait = None) -> Event:
    """dst[r, 0] = the least of row r of src, and dst_index[r, 0] its position.

    The reduction ranges over src's valid region, and a result's valid region need only be large enough. Positions
    are int32 or uint32, or 64 bits wide without a target. There is at least one element to choose from.
    """
def TCOLSUM(dst: Tile, src: Tile, *, wait: _Wait = None) -> Event:
    """dst[0, c] = the sum of column c of src.

    The reduction ranges over src's valid region, and a result's valid region need only be large enough.
    """
def TCOLPROD(dst: Tile, src: Tile, *, wait: _Wait = None) -> Event:
    """dst[0, c] = the product of column c of src.

    The reduction ranges over src's valid region, and a result's valid region need only be large enough.
    """
def TCOLMAX(dst: Tile, src: Tile, *, wait: _Wait = None) -> Event:
    """dst[0, c] = the greatest of column c of src.

    The reduction ranges over src's valid region, and a result's valid region need only be large enough.
    """
@overload
def TCOLARGMAX(dst: Tile, src: Tile, *, tmp: Tile | None = None, wait: _Wait = None) -> Event:
    """dst[0, c] = the position of the greatest of column c of src.

    The reduction ranges over src's valid region, and a result's valid region need only be large enough. Positions
    are int32 or uint32, or 64 bits wide without a target. There is at least one element to choose from.
    """
@overload
def TCOLARGMAX(dst: Tile, dst_index: Tile, src: Tile, tmp: Tile | None = None, *, wait: _Wait = None) -> Event:
    """dst[0, c] = the greatest of column c of src, and dst_index[0, c] its position.

    The reduction ranges over src's valid region, and a result's valid region need only be large enough. Positions
    are int32 or uint32, or 64 bits wide without a target. There is at least one element to choose from.
    """
def TCOLMIN(dst: Tile, src: Tile, *, wait: _Wait = None) -> Event:
    """dst[0, c] = the least of column c of src.

    The reduction ranges over src's valid region, and a result's valid region need only be large enough.
    """
@overload
def TCOLARGMIN(dst: Tile, src: Tile, *, tmp: Tile | None = None, wait: _Wait = None) -> Event:
    """dst[0, c] = the position of the least of column c of src.

    The reduction ranges over src's valid region, and a result's valid region need only be large enough. Positions
    are int32 or uint32, or 64 bits wide without a target. There is at least one element to choose from.
    """
@overload
def TCOLARGMIN(dst: Tile, dst_index: Tile, src: Tile, tmp: Tile | None = None, *, wait: _Wait = None) -> Event:
    """dst[0, c] = the least of column c of src, and dst_index[0, c] its position.

    The reduction ranges over src's valid region, and a result's valid region need only be large enough. Positions
    are int32 or uint32, or 64 bits wide without a target. There is at least one element to choose from.
    """
def TROWEXPAND(dst: Tile, src: Tile, *, wait: _Wait = None) -> Event:
    """dst[r, c] = src[r, 0].

    The valid region of each source must hold every element that is read for dst's valid region.
    """
def TROWEXPANDADD(dst: Tile, src0: Tile, src1: Tile, *, wait: _Wait = None) -> Event:
    """dst[r, c] = src0[r, c] + src1[r, 0].

    The valid region of each source must hold every element that is read for dst's valid region.
    """
def TROWEXPANDSUB(dst: Tile, src0: Tile, src1: Tile, *, wait: _Wait = None) -> Event:
    """dst[r, c] = src0[r, c] - src1[r, 0].

    The valid region of each source must hold every element that is read for dst's valid region.
    """
def TROWEXPANDMUL(dst: Tile, src0: Tile, src1: Tile, *, wait: _Wait = None) -> Event:
    """dst[r, c] = src0[r, c] * src1[r, 0].

    The valid region of each source must hold every element that is read for dst's valid region.
    """
def TROWEXPANDDIV(dst: Tile, src0: Tile, src1: Tile, *, wait: _Wait = None) -> Event:
    """dst[r, c] = src0[r, c] / src1[r, 0].

    The valid region of each source must hold every element that is read for dst's valid region. An integer
    divisor of zero is a fault.
    """
def TROWEXPANDMAX(dst: Tile, src0: Tile, src1: Tile, *, wait: _Wait = None) -> Event:
    """dst[r, c] = max(src0[r, c], src1[r, 0]).

    The valid region of each source must hold every element that is read for dst's valid region.
    """
def TROWEXPANDMIN(dst: Tile, src0: Tile, src1: Tile, *, wait: _Wait = None) -> Event:
    """dst[r, c] = min(src0[r, c], src1[r, 0]).

    The valid region of each source must hold every element that is read for dst's valid region.
    """
def TROWEXPANDEXPDIF(dst: Tile, src0: Tile, src1: Tile, *, wait: _Wait = None) -> Event:
    """dst[r, c] = exp(src0[r, c] - src1[r, 0]).

    The valid region of each source must hold every element that is read for dst's valid region.
    """
def TCOLEXPAND(dst: Tile, src: Tile, *, wait: _Wait = None) -> Event:
    """dst[r, c] = src[0, c].

    The valid region of each source must hold every element that is read for dst's valid region.
    """
def TCOLEXPANDADD(dst: Tile, src0: Tile, src1: Tile, *, wait: _Wait = None) -> Event:
    """dst[r, c] = src0[r, c] + src1[0, c].

    The valid region of each source must hold every element that is read for dst's valid region.
    """
def TCOLEXPANDSUB(dst: Tile, src0: Tile, src1: Tile, *, wait: _Wait = None) -> Event:
    """dst[r, c] = src0[r, c] - src1[0, c].

    The valid region of each source must hold every element that is read for dst's valid region.
    """
def TCOLEXPANDMUL(dst: Tile, src0: Tile, src1: Tile, *, wait: _Wait = None) -> Event:
    """dst[r, c] = src0[r, c] * src1[0, c].

    The valid region of each source must hold every element that is read for dst's valid region.
    """
def TCOLEXPANDDIV(dst: Tile, src0: Tile, src1: Tile, *, wait: _Wait = None) -> Event:
    """dst[r, c] = src0[r, c] / src1[0, c].

    The valid region of each source must hold every element that is read for dst's valid region. An integer
    divisor of zero is a fault.
    """
def TCOLEXPANDMAX(dst: Tile, src0: Tile, src1: Tile, *, wait: _Wait = None) -> Event:
    """dst[r, c] = max(src0[r, c], src1[0, c]).

    The valid region of each source must hold every element that is read for dst's valid region.
    """
def TCOLEXPANDMIN(dst: Tile, src0: Tile, src1: Tile, *, wait: _Wait = None) -> Event:
    """dst[r, c] = min(src0[r, c], src1[0, c]).

    The valid region of each source must hold every element that is read for dst's valid region.
    """
def TCOLEXPANDEXPDIF(dst: Tile, src0: Tile, src1: Tile, *, wait: _Wait = None) -> Event:
    """dst[r, c] = exp(src0[r, c] - src1[0, c]).

    The valid region of each source must hold every element that is read for dst's valid region.
    """
def TPARTADD(dst: Tile, src0: Tile, src1: Tile, *, wait: _Wait = None) -> Event:
    """dst[r, c] = src0[r, c] + src1[r, c] where both are valid, else the one that is.

    The valid region of one source must cover dst's.
    """
def TPARTMUL(dst: Tile, src0: Tile, src1: Tile, *, wait: _Wait = None) -> Event:
    """dst[r, c] = src0[r, c] * src1[r, c] where both are valid, else the one that is.

    The valid region of one source must cover dst's.
    """
def TPARTMAX(dst: Tile, src0: Tile, src1: Tile, *, wait: _Wait = None) -> Event:
    """dst[r, c] = max(src0[r, c], src1[r, c]) where both are valid, else the one that is.

    The valid region of one source must cover dst's.
    """
def TPARTMIN(dst: Tile, src0: Tile, src1: Tile, *, wait: _Wait = None) -> Event:
    """dst[r, c] = min(src0[r, c], src1[r, c]) where both are valid, else the one that is.

    The valid region of one source must cover dst's.
    """
def TPARTARGMAX(
    dst: Tile, src0: Tile, src1: Tile, dst_index: Tile, src0_index: Tile, src1_index: Tile, *, wait: _Wait = None
) -> Event:
    """dst[r, c] = the greater of src0[r, c] and src1[r, c], or the one that is valid, and dst_index[r, c] = the
    index that came with it.

    The valid region of one source must cover dst's. Each index tile holds integers, and its valid region covers
    its values'.
    """
def TPARTARGMIN(
    dst: Tile, src0: Tile, src1: Tile, dst_index: Tile, src0_index: Tile, src1_index: Tile, *, wait: _Wait = None
) -> Event:
    """dst[r, c] = the lesser of src0[r, c] and src1[r, c], or the one that is valid, and dst_index[r, c] = the index
    that came with it.

    The valid region of one source must cover dst's. Each index tile holds integers, and its valid region covers
    its values'.
    """
@overload
def TLOAD(dst: Tile, src: Tensor, *, wait: _Wait = None) -> Event:
    """Copy a view of a tensor into a tile's valid region.

    The tile's valid region has the view's shape. A view with one axis is a row, unless the tile is a column.
    """
@overload
def TLOAD(dst: Tile, src: Tensor, layout: Layout, *, wait: _Wait = None) -> Event:
    """Load scales, a feature map or filters into a Mat tile, from one of the layouts that they have in global
    memory.

    With G groups, the scales of a fill an M × G tile. The view is M × G in MX_A_ND, G/2 × 2M in MX_A_DN, and M/16
    × 16G in MX_A_ZZ, which has boxes of 16 × 2. The scales of b fill a G × N tile. The view is N × G in MX_B_DN,
    G/2 × 2N in MX_B_ND, as TQUANT interleaves them, and N/16 × 16G in MX_B_NN. With C0 the elements in 32 bytes,
    FRACTAL_Z fills a K × N tile from a view of K/C0 × N·C0. NC1HWC0 fills a ConvTile with the view's rows, one
    after another. Given a ConvTile, TLOAD needs no layout, and takes a view whose last three axes are H, W and
    C0.
    """
@overload
def TSTORE(
    dst: Tensor, src: Tile, atomic: AtomicType = AtomicType.AtomicNone, relu: ReluPreMode = ReluPreMode.NoRelu, *,
    wait: _Wait = None
) -> Event:
    """Copy a tile's valid region into a view of a tensor, or with AtomicAdd add it to the view.

    The tile's valid region has the view's shape. A view with one axis is a row, unless the tile is a column. The
    types match, except that a float32 Acc tile may be rounded to float16 or bfloat16. relu needs Acc. Atomics
    take integers and 16- to 64-bit floats; on the chips, int8, int16, int32, uint32, float16, bfloat16, float32.
    """
@overload
def TSTORE(
    dst: Tensor, src: Tile, pre_quant: SupportsFloat, atomic: AtomicType = AtomicType.AtomicNone,
    relu: ReluPreMode = ReluPreMode.NoRelu, *, wait: _Wait = None
) -> Event:
    """TSTORE from an Acc tile, quantising by one float32 scale.

    The tile's valid region has the view's shape. A view with one axis is a row, unless the tile is a column.
    Atomics take integers and 16- to 64-bit floats; on the chips, int8, int16, int32, uint32, float16, bfloat16,
    float32. dst holds int8, uint8, int16, float16, bfloat16, float32.
    """
def TSTORE_FP(
    dst: Tensor, src: Tile, fp: Tile, atomic: AtomicType = AtomicType.AtomicNone,
    relu: ReluPreMode = ReluPreMode.NoRelu, *, wait: _Wait = None
) -> Event:
    """TSTORE from an Acc tile, quantising by a scale for each column.

    The tile's valid region has the view's shape. A view with one axis is a row, unless the tile is a column.
    Atomics take integers and 16- to 64-bit floats; on the chips, int8, int16, int32, uint32, float16, bfloat16,
    float32. dst holds int8, uint8, int16, float16, bfloat16, float32.
    """
def TPREFETCH(dst: Tile, src: Tensor, *, wait: _Wait = None) -> Event:
    """Fetch a view of a tensor into a tile ahead of its use.

    The tile's valid region has the view's shape. A view with one axis is a row, unless the tile is a column.
    """
def TPREFETCH_ASYNC(src: Tensor, *, wait: _Wait = None) -> Event:
    """Hint that a view of a tensor will soon be read."""
@overload
def MGATHER(
    dst: Tile, table: Tensor, idx: Tile, coalesce: Coalesce = Coalesce.Elem, oob: GatherOOB = GatherOOB.Undefined, *,
    wait: _Wait = None
) -> Event:
    """Read the elements, or the whole rows, of a table in global memory that idx names.

    idx has the tile's valid region, and each index is an element's row-major position in the table. It is 32-bit
    on the chips, and otherwise 16- to 64-bit. With Coalesce.Row, idx is one row that names a row of the table for
    each row of the tile.
    """
@overload
def MGATHER(dst: Tile, table: Tensor, idx: Tile, byte_base: SupportsIndex, *, wait: _Wait = None) -> Event:
    """MGATHER with indices that are byte offsets.

    An extension: Ascend has no intrinsic for it. idx has the tile's valid region, and is negative only if its
    type is signed.
    """
@overload
def MGATHER_MASK(
    dst: Tile, table: Tensor, idx: Tile, mask: Tile, pad: PadValue = PadValue.Zero, *, wait: _Wait = None
) -> Event:
    """Read the elements of a table that idx names where a predicate is set, and give the others a pad value.

    An extension: Ascend has no intrinsic for it. idx has the tile's valid region, and each index is an element's
    row-major position in the table. It is 32-bit on the chips, and otherwise 16- to 64-bit. mask is a packed
    predicate. An element that is masked off makes no access, whatever its index. For floats, Max and Min are the
    finite extremes.
    """
@overload
def MGATHER_MASK(
    dst: Tile, table: Tensor, idx: Tile, mask: Tile, byte_base: SupportsIndex, pad: PadValue = PadValue.Zero, *,
    wait: _Wait = None
) -> Event:
    """MGATHER_MASK with indices that are byte offsets.

    An extension: Ascend has no intrinsic for it. idx has the tile's valid region, and is negative only if its
    type is signed. mask is a packed predicate. An element that is masked off makes no access, whatever its index.
    For floats, Max and Min are the finite extremes.
    """
@overload
def MGATHER_CAS(dst: Tile, table: Tensor, idx: Tile, expected: Tile, replacement: Tile, *, wait: _Wait = None) -> Event:
    """Read the elements of a table that idx names, and atomically replace each whose bits are the expected ones.

    An extension: Ascend has no intrinsic for it. idx has the tile's valid region, and each index is an element's
    row-major position in the table. It is 32-bit on the chips, and otherwise 16- to 64-bit.
    """
@overload
def MGATHER_CAS(
    dst: Tile, table: Tensor, idx: Tile, expected: Tile, replacement: Tile, byte_base: SupportsIndex, *,
    wait: _Wait = None
) -> Event:
    """MGATHER_CAS with indices that are byte offsets.

    An extension: Ascend has no intrinsic for it. idx has the tile's valid region, and is negative only if its
    type is signed.
    """
@overload
def MSCATTER(
    table: Tensor, src: Tile, idx: Tile, coalesce: Coalesce = Coalesce.Elem,
    atomic: ScatterAtomicOp = ScatterAtomicOp.NONE, oob: ScatterOOB = ScatterOOB.Undefined,
    conflict: ScatterConflict = ScatterConflict.Default, *, wait: _Wait = None
) -> Event:
    """Write a tile's elements, or its whole rows, to the places in a table in global memory that idx names.

    idx has the tile's valid region, and each index is an element's row-major position in the table. It is 32-bit
    on the chips, and otherwise 16- to 64-bit. With Coalesce.Row, idx is one row that names a row of the table for
    each row of the tile. Atomics take integers and 16- to 64-bit floats; on the chips, int8, int16, int32,
    uint32, float16, bfloat16, float32. a2a3 lacks Max and Min. Only a5 with conflict Last promises an order.
    """
@overload
def MSCATTER(table: Tensor, src: Tile, idx: Tile, byte_base: SupportsIndex, *, wait: _Wait = None) -> Event:
    """MSCATTER with indices that are byte offsets.

    An extension: Ascend has no intrinsic for it. idx has the tile's valid region, and is negative only if its
    type is signed.
    """
@overload
def MSCATTER_MASK(table: Tensor, src: Tile, idx: Tile, mask: Tile, *, wait: _Wait = None) -> Event:
    """Write a tile's elements to the places in a table that idx names, where a predicate is set.

    An extension: Ascend has no intrinsic for it. idx has the tile's valid region, and each index is an element's
    row-major position in the table. It is 32-bit on the chips, and otherwise 16- to 64-bit. mask is a packed
    predicate. An element that is masked off makes no access, whatever its index.
    """
@overload
def MSCATTER_MASK(
    table: Tensor, src: Tile, idx: Tile, mask: Tile, byte_base: SupportsIndex, *, wait: _Wait = None
) -> Event:
    """MSCATTER_MASK with indices that are byte offsets.

    An extension: Ascend has no intrinsic for it. idx has the tile's valid region, and is negative only if its
    type is signed. mask is a packed predicate. An element that is masked off makes no access, whatever its index.
    """
def TMATMUL(dst: Tile, a: Tile, b: Tile, *, wait: _Wait = None) -> Event:
    """dst = the product of the matrix a and the matrix b.

    The valid regions are M × K for a, K × N for b and M × N for dst. Integers of one signedness sum in int32 or
    uint32, and wrap. Floats of one type, or any two float8 types, sum in float32; float64 sums in float64.
    """
def TMATMUL_ACC(dst: Tile, acc: Tile, a: Tile, b: Tile, *, wait: _Wait = None) -> Event:
    """dst = the product of the matrix a and the matrix b, added to acc.

    The valid regions are M × K for a, K × N for b and M × N for dst. Integers of one signedness sum in int32 or
    uint32, and wrap. Floats of one type, or any two float8 types, sum in float32; float64 sums in float64.
    """
def TMATMUL_BIAS(dst: Tile, a: Tile, b: Tile, bias: Tile, *, wait: _Wait = None) -> Event:
    """dst = the product of the matrix a and the matrix b, with the row bias added to each row.

    The valid regions are M × K for a, K × N for b and M × N for dst. Integers of one signedness sum in int32 or
    uint32, and wrap. Floats of one type, or any two float8 types, sum in float32; float64 sums in float64.
    """
def TGEMV(dst: Tile, a: Tile, b: Tile, *, wait: _Wait = None) -> Event:
    """dst = the product of the row a and the matrix b.

    The valid regions are 1 × K for a, K × N for b and 1 × N for dst. Integers of one signedness sum in int32 or
    uint32, and wrap. Floats of one type, or any two float8 types, sum in float32; float64 sums in float64.
    """
def TGEMV_ACC(dst: Tile, acc: Tile, a: Tile, b: Tile, *, wait: _Wait = None) -> Event:
    """dst = the product of the row a and the matrix b, added to acc.

    The valid regions are 1 × K for a, K × N for b and 1 × N for dst. Integers of one signedness sum in int32 or
    uint32, and wrap. Floats of one type, or any two float8 types, sum in float32; float64 sums in float64.
    """
def TGEMV_BIAS(dst: Tile, a: Tile, b: Tile, bias: Tile, *, wait: _Wait = None) -> Event:
    """dst = the product of the row a and the matrix b, with the row bias added to each row.

    The valid regions are 1 × K for a, K × N for b and 1 × N for dst. Integers of one signedness sum in int32 or
    uint32, and wrap. Floats of one type, or any two float8 types, sum in float32; float64 sums in float64.
    """
@overload
def TMOV(dst: Tile, src: Tile, relu: ReluPreMode = ReluPreMode.NoRelu, *, wait: _Wait = None) -> Event:
    """Copy a tile, to another buffer or layout if dst has one.

    dst and src have the same valid region. The paths are Vec to Vec, Vec to Mat, Mat to Left, Mat to Right, Mat
    to ScaleLeft, Mat to ScaleRight, Mat to Bias, Mat to Scaling, Acc to Vec, Acc to Mat; a2a3 lacks Vec to Mat
    and Acc to Vec. The types match, except that a float32 Acc tile may be rounded to float16 or bfloat16. relu
    needs Acc.
    """
@overload
def TMOV(
    dst: Tile, src: Tile, pre_quant: SupportsFloat, relu: ReluPreMode = ReluPreMode.NoRelu, *, wait: _Wait = None
) -> Event:
    """TMOV from an Acc tile, quantising by one float32 scale.

    dst and src have the same valid region. The paths are Vec to Vec, Vec to Mat, Mat to Left, Mat to Right, Mat
    to ScaleLeft, Mat to ScaleRight, Mat to Bias, Mat to Scaling, Acc to Vec, Acc to Mat; a2a3 lacks Vec to Mat
    and Acc to Vec. dst holds int8, uint8, int16, float16, bfloat16, float32.
    """
@overload
def TMOV(dst: Tile, src: Tile, axis: SupportsIndex, *, tmp: Tile | None = None, wait: _Wait = None) -> Event:
    """Reorder the exponents that TQUANT wrote along an axis into the cube unit's boxes of 16 lines × 2 groups.

    A line is a row of src with axis=1, and a column with axis=0. Lines come in 16s, and groups in pairs. A dst
    with no inner layout has a row for each 16 lines: dst[b, 32p + 2q + d] is group 2p + d of line 16b + q. That
    is MX_A_ZZ, and MX_B_NN. A dst whose layouts are both RowMajor has those boxes, and is lines × groups. With
    axis=1, a src of one row holds the lines one after another. On a chip, the rows of src and dst are full.
    """
@overload
def TMOV(dst: Tile, src: Tile, tmp: Tile, axis: SupportsIndex, *, wait: _Wait = None) -> Event:
    """Reorder the exponents that TQUANT wrote along an axis into the cube unit's boxes of 16 lines × 2 groups.

    A line is a row of src with axis=1, and a column with axis=0. Lines come in 16s, and groups in pairs. A dst
    with no inner layout has a row for each 16 lines: dst[b, 32p + 2q + d] is group 2p + d of line 16b + q. That
    is MX_A_ZZ, and MX_B_NN. A dst whose layouts are both RowMajor has those boxes, and is lines × groups. With
    axis=1, a src of one row holds the lines one after another. On a chip, the rows of src and dst are full.
    """
def TMOV_FP(dst: Tile, src: Tile, fp: Tile, relu: ReluPreMode = ReluPreMode.NoRelu, *, wait: _Wait = None) -> Event:
    """TMOV from an Acc tile, quantising by a scale for each column.

    dst and src have the same valid region. The paths are Vec to Vec, Vec to Mat, Mat to Left, Mat to Right, Mat
    to ScaleLeft, Mat to ScaleRight, Mat to Bias, Mat to Scaling, Acc to Vec, Acc to Mat; a2a3 lacks Vec to Mat
    and Acc to Vec. dst holds int8, uint8, int16, float16, bfloat16, float32.
    """
@overload
def TEXTRACT(
    dst: Tile, src: Tile, row: SupportsIndex, col: SupportsIndex, relu: ReluPreMode = ReluPreMode.NoRelu, *,
    wait: _Wait = None
) -> Event:
    """Copy the window of src that starts at (row, col) and has dst's valid shape.

    The window lies inside src's valid region. The paths are Vec to Vec, Vec to Mat, Mat to Left, Mat to Right,
    Mat to ScaleLeft, Mat to ScaleRight, Mat to Bias, Mat to Scaling, Acc to Vec, Acc to Mat; a2a3 lacks Vec to
    Mat and Acc to Vec. The types match, except that a float32 Acc tile may be rounded to float16 or bfloat16.
    relu needs Acc.
    """
@overload
def TEXTRACT(
    dst: Tile, src: Tile, pre_quant: SupportsFloat, row: SupportsIndex, col: SupportsIndex,
    relu: ReluPreMode = ReluPreMode.NoRelu, *, wait: _Wait = None
) -> Event:
    """TEXTRACT from an Acc tile, quantising by one float32 scale.

    The window lies inside src's valid region. The paths are Vec to Vec, Vec to Mat, Mat to Left, Mat to Right,
    Mat to ScaleLeft, Mat to ScaleRight, Mat to Bias, Mat to Scaling, Acc to Vec, Acc to Mat; a2a3 lacks Vec to
    Mat and Acc to Vec. dst holds int8, uint8, int16, float16, bfloat16, float32.
    """
@overload
def TEXTRACT(
    dst0: Tile, dst1: Tile, src: Tile, row0: SupportsIndex, col0: SupportsIndex, row1: SupportsIndex,
    col1: SupportsIndex, *, wait: _Wait = None
) -> Event:
    """Copy two windows of src at once, each into its own tile.

    Both windows lie inside src's valid region; they may overlap.
    """
def TEXTRACT_FP(
    dst: Tile, src: Tile, fp: Tile, row: SupportsIndex, col: SupportsIndex, relu: ReluPreMode = ReluPreMode.NoRelu, *,
    wait: _Wait = None
) -> Event:
    """TEXTRACT from an Acc tile, quantising by a scale for each column.

    The window lies inside src's valid region. The paths are Vec to Vec, Vec to Mat, Mat to Left, Mat to Right,
    Mat to ScaleLeft, Mat to ScaleRight, Mat to Bias, Mat to Scaling, Acc to Vec, Acc to Mat; a2a3 lacks Vec to
    Mat and Acc to Vec. dst holds int8, uint8, int16, float16, bfloat16, float32.
    """
@overload
def TINSERT(
    dst: Tile, src: Tile, row: SupportsIndex, col: SupportsIndex, relu: ReluPreMode = ReluPreMode.NoRelu, *,
    wait: _Wait = None
) -> Event:
    """Copy src's valid region into dst at (row, col), and keep the rest of dst.

    The window lies inside dst's valid region. The paths are Vec to Vec, Vec to Mat, Mat to Left, Mat to Right,
    Mat to ScaleLeft, Mat to ScaleRight, Mat to Bias, Mat to Scaling, Acc to Vec, Acc to Mat; a2a3 lacks Vec to
    Mat and Acc to Vec. The types match, except that a float32 Acc tile may be rounded to float16 or bfloat16.
    relu needs Acc.
    """
@overload
def TINSERT(
    dst: Tile, src: Tile, pre_quant: SupportsFloat, row: SupportsIndex, col: SupportsIndex,
    relu: ReluPreMode = ReluPreMode.NoRelu, *, wait: _Wait = None
) -> Event:
    """TINSERT from an Acc tile, quantising by one float32 scale.

    The window lies inside dst's valid region. The paths are Vec to Vec, Vec to Mat, Mat to Left, Mat to Right,
    Mat to ScaleLeft, Mat to ScaleRight, Mat to Bias, Mat to Scaling, Acc to Vec, Acc to Mat; a2a3 lacks Vec to
    Mat and Acc to Vec. dst holds int8, uint8, int16, float16, bfloat16, float32.
    """
def TINSERT_FP(
    dst: Tile, src: Tile, fp: Tile, row: SupportsIndex, col: SupportsIndex, relu: ReluPreMode = ReluPreMode.NoRelu, *,
    wait: _Wait = None
) -> Event:
    """TINSERT from an Acc tile, quantising by a scale for each column.

    The window lies inside dst's valid region. The paths are Vec to Vec, Vec to Mat, Mat to Left, Mat to Right,
    Mat to ScaleLeft, Mat to ScaleRight, Mat to Bias, Mat to Scaling, Acc to Vec, Acc to Mat; a2a3 lacks Vec to
    Mat and Acc to Vec. dst holds int8, uint8, int16, float16, bfloat16, float32.
    """
def TTRANS(dst: Tile, src: Tile, tmp: Tile | None = None, *, wait: _Wait = None) -> Event:
    """Transpose: dst[r, c] = src[c, r].

    dst's valid region is src's, transposed.
    """
def TRESHAPE(dst: Tile, src: Tile, *, wait: _Wait = None) -> Event:
    """Copy a tile's bytes into a tile of another shape, layout or element type.

    The tiles are unboxed, in one buffer, and have the same size in bytes. It fills dst's valid region, from the
    bytes at the same offsets of src's physical storage.
    """
@overload
def TFILLPAD(dst: Tile, src: Tile, *, wait: _Wait = None) -> Event:
    """Copy src's valid region, and fill the rest of dst's physical shape with dst's pad value.

    dst is declared with a pad value. For floats, Max and Min are the infinities where the type has them. dst and
    src have the same physical shape.
    """
@overload
def TFILLPAD(dst: Tile, src: Tile, scalar: SupportsFloat, *, wait: _Wait = None) -> Event:
    """Copy src's valid region, and fill the rest of dst's physical shape with a scalar.

    An extension: Ascend has no intrinsic for it. dst has room for src's valid region.
    """
def TFILLPAD_INPLACE(dst: Tile, src: Tile, *, wait: _Wait = None) -> Event:
    """Fill a tile outside its valid region with its pad value.

    dst is declared with a pad value. For floats, Max and Min are the infinities where the type has them. dst and
    src have the same physical shape.
    """
def TFILLPAD_EXPAND(dst: Tile, src: Tile, *, wait: _Wait = None) -> Event:
    """Copy src's valid region into a larger tile, and fill the rest with dst's pad value.

    dst is declared with a pad value. For floats, Max and Min are the infinities where the type has them. dst has
    room for src's valid region.
    """
@overload
def TCONCAT(dst: Tile, src0: Tile, src1: Tile, *, wait: _Wait = None) -> Event:
    """Join the valid columns of two tiles.

    The three tiles have the same valid rows, and dst is as wide as both sources.
    """
@overload
def TCONCAT(dst: Tile, src0: Tile, src1: Tile, idx0: Tile, idx1: Tile, *, wait: _Wait = None) -> Event:
    """Join the front of each row of src0 to the front of that row of src1, by per-row lengths.

    A length is in column 0 of its row, and is a count times the size of its own type.
    """
@overload
def TCONCAT(dst: Tile, src0: Tile, src1: Tile, dst_idx: Tile, idx0: Tile, idx1: Tile, *, wait: _Wait = None) -> Event:
    """Join the fronts of rows by per-row lengths, and give the joined lengths.

    A length is in column 0 of its row, and is a count times the size of its own type.
    """
def TINTERLEAVE(dst1: Tile, dst0: Tile, src1: Tile, src0: Tile, *, wait: _Wait = None) -> Event:
    """Alternate the elements of a row of src0 and of src1; the first half goes to dst0 and the second to dst1.

    The four tiles have the same valid region. dst1 comes before dst0, and src1 before src0.
    """
def TDEINTERLEAVE(dst1: Tile, dst0: Tile, src1: Tile, src0: Tile, *, wait: _Wait = None) -> Event:
    """Take a row of src0 followed by that of src1; the even positions go to dst0 and the odd ones to dst1.

    The four tiles have the same valid region. dst1 comes before dst0, and src1 before src0.
    """
@overload
def TCI(
    dst: Tile, start: SupportsFloat, descending: bool = False, *, tmp: Tile | None = None, wait: _Wait = None
) -> Event:
    """Fill one row with consecutive integers: start + column, or start - column if descending.

    dst has one valid row. The values wrap. With a tmp it runs on pipe V, not S.
    """
@overload
def TCI(dst: Tile, start: SupportsFloat, tmp: Tile, descending: bool = False, *, wait: _Wait = None) -> Event:
    """Fill one row with consecutive integers: start + column, or start - column if descending.

    dst has one valid row. The values wrap. With a tmp it runs on pipe V, not S.
    """
def TTRI(dst: Tile, diagonal: SupportsIndex, upper: bool = False, *, wait: _Wait = None) -> Event:
    """Write 1 where column <= row + diagonal (>= if upper), and 0 elsewhere."""
@overload
def TGATHER(
    dst: Tile, src: Tile, indices: Tile, by_row: bool = False, *, tmp: Tile | None = None, wait: _Wait = None
) -> Event:
    """Read the elements of src that indices name.

    indices has dst's valid region and a 16- to 64-bit integer type: 32-bit on a2a3.
    """
@overload
def TGATHER(dst: Tile, src: Tile, indices: Tile, tmp: Tile, by_row: bool = False, *, wait: _Wait = None) -> Event:
    """Read the elements of src that indices name.

    indices has dst's valid region and a 16- to 64-bit integer type: 32-bit on a2a3.
    """
@overload
def TGATHER(
    dst: Tile, src: Tile, pattern: MaskPattern, axis: GatherAxis = GatherAxis.ROW, *, wait: _Wait = None
) -> Event:
    """Pack the columns, or the rows, of src's valid region that a pattern keeps.

    P0101 and P1010 keep position 0 or 1 of each two, P0001 to P1000 one position of each four, and P1111 all.
    Along ROW the kept elements of all rows lie back to back in the packed tile's storage. The tiles are RowMajor
    and have types of one width; bits are copied.
    """
@overload
def TGATHER(
    dst: Tile, src: Tile, k: Tile, counts: Tile, offset: SupportsFloat, mode: CmpMode, *, tmp: Tile | None = None,
    wait: _Wait = None
) -> Event:
    """List, for each row r, the positions of the elements that exceed k[r, 0] (mode GT) or equal it (EQ).

    mode is GT or EQ. k holds 16- or 32-bit integers, and dst and counts hold 32-bit ones.
    """
@overload
def TGATHER(
    dst: Tile, src: Tile, k: Tile, counts: Tile, tmp: Tile, offset: SupportsFloat, mode: CmpMode, *, wait: _Wait = None
) -> Event:
    """List, for each row r, the positions of the elements that exceed k[r, 0] (mode GT) or equal it (EQ).

    mode is GT or EQ. k holds 16- or 32-bit integers, and dst and counts hold 32-bit ones.
    """
@overload
def TSCATTER(dst: Tile, src: Tile, indices: Tile, by_row: bool = False, *, wait: _Wait = None) -> Event:
    """Zero all of dst, then write each element of src where its index says.

    indices has src's valid region. On the chips it is 32-bit for 32-bit data, else 16-bit.
    """
@overload
def TSCATTER(
    dst: Tile, src: Tile, pattern: MaskPattern, axis: GatherAxis = GatherAxis.ROW, *, wait: _Wait = None
) -> Event:
    """Undo a pattern TGATHER: spread src over dst's valid region, with zeros in the gaps.

    P0101 and P1010 keep position 0 or 1 of each two, P0001 to P1000 one position of each four, and P1111 all.
    Along ROW the kept elements of all rows lie back to back in the packed tile's storage. The tiles are RowMajor
    and have types of one width; bits are copied.
    """
def TGATHERB(dst: Tile, src: Tile, offsets: Tile, *, wait: _Wait = None) -> Event:
    """Fill each row of dst with the 32-byte blocks of src that start at that row's byte offsets.

    offsets is uint32, with one element for each block of dst's valid region.
    """
def TSCAN(dst: Tile, src: Tile, *, wait: _Wait = None) -> Event:
    """Write the inclusive prefix sum of each row.

    An extension: Ascend has no intrinsic for it. dst and src have the same valid region.
    """
def TCOMPRESS(dst: Tile, count: Tile, src: Tile, mask: Tile, *, wait: _Wait = None) -> Event:
    """Pack the elements of each row that a predicate selects into the front of dst's row, and count them.

    An extension: Ascend has no intrinsic for it. It ranges over src's valid region, for which dst's physical
    shape has room. count is int32 or uint32, and receives row r's total at [r, 0]. mask is a packed predicate, as
    TCMP writes.
    """
def THISTOGRAM(dst: Tile, src: Tile, idx: Tile, byte: HistByte, *, wait: _Wait = None) -> Event:
    """dst[r, b] counts the elements of row r whose higher bytes match idx and whose chosen byte is at most b.

    dst is uint32 with 256 columns, and idx is uint8. The top byte has no filter and does not read idx. A uint16's
    high byte must equal idx[r, 0]; on a5 idx is ColMajor. A uint32's higher bytes, from the top, must equal
    idx[0, 0], idx[1, 0] and so on, in every row; on a5 idx has one row for each and src's columns.
    """
def TCOUNT(dst: Tile, src: Tile, *, wait: _Wait = None) -> Event:
    """Add to dst[r, b] the number of elements of row r that equal b.

    An extension: Ascend has no intrinsic for it. dst is int32 or uint32, and has a valid row for each of src's.
    """
def TSORT32(dst: Tile, src: Tile, idx: Tile, tmp: Tile | None = None, *, wait: _Wait = None) -> Event:
    """Sort each run of 32 columns into (value, index) records: descending, ties by smaller index.

    A record is 8 bytes: a float32, or a float16 and two zero bytes, and then a uint32 index. It ranges over src's
    valid region, so dst is 2 (float32) or 4 (float16) times as wide. The last run may be short. idx covers src,
    or has one valid row that all rows share.
    """
@overload
def TMRGSORT(dst: Tile, src: Tile, block_len: SupportsIndex, *, wait: _Wait = None) -> Event:
    """Merge each four adjacent descending blocks of records in one row.

    A record is 8 bytes: a float32, or a float16 and two zero bytes, and then a uint32 index. block_len counts
    elements, not records, and is a multiple of 64. src's valid width is whole groups of four blocks.
    """
@overload
def TMRGSORT(
    dst: Tile, executed: Tile, src0: Tile, src1: Tile, exhausted: bool = False, *, tmp: Tile | None = None,
    wait: _Wait = None
) -> Event:
    """Merge 2 descending rows of records, up to dst's valid width.

    A record is 8 bytes: a float32, or a float16 and two zero bytes, and then a uint32 index. With exhausted=True
    it stops as soon as any list is used up.
    """
@overload
def TMRGSORT(
    dst: Tile, executed: Tile, src0: Tile, src1: Tile, src2: Tile, exhausted: bool = False, *, tmp: Tile | None = None,
    wait: _Wait = None
) -> Event:
    """Merge 3 descending rows of records, up to dst's valid width.

    A record is 8 bytes: a float32, or a float16 and two zero bytes, and then a uint32 index. With exhausted=True
    it stops as soon as any list is used up.
    """
@overload
def TMRGSORT(
    dst: Tile, executed: Tile, src0: Tile, src1: Tile, src2: Tile, src3: Tile, exhausted: bool = False, *,
    tmp: Tile | None = None, wait: _Wait = None
) -> Event:
    """Merge 4 descending rows of records, up to dst's valid width.

    A record is 8 bytes: a float32, or a float16 and two zero bytes, and then a uint32 index. With exhausted=True
    it stops as soon as any list is used up.
    """
@overload
def TMRGSORT(
    dst: Tile, executed: Tile, tmp: Tile, src0: Tile, src1: Tile, src2: Tile, src3: Tile, exhausted: bool = False, *,
    wait: _Wait = None
) -> Event:
    """Merge 4 descending rows of records, up to dst's valid width.

    A record is 8 bytes: a float32, or a float16 and two zero bytes, and then a uint32 index. With exhausted=True
    it stops as soon as any list is used up.
    """
@overload
def TMRGSORT(
    dst: Tile, src0: Tile, src1: Tile, descending: bool, bits: SupportsIndex | None = None, *, wait: _Wait = None
) -> Event:
    """Merge two sorted rows of plain values; src0 wins ties.

    An extension: Ascend has no intrinsic for it. Each tile has one valid row, and dst's is as long as both lists.
    The order is stable, the two zeros tie, and NaNs come last in both directions. bits promises that every key
    lies in [0, 2**bits), which can be faster; only the simulator checks it.
    """
def TROWSORT(dst: Tile, src: Tile, bits: SupportsIndex | None = None, *, wait: _Wait = None) -> Event:
    """Sort the valid columns of each row of integers, ascending.

    An extension: Ascend has no intrinsic for it. dst and src have the same valid region, and may be one tile.
    bits promises that every key lies in [0, 2**bits), which can be faster; only the simulator checks it.
    """
def TSORT(
    dst: Tile, dst_index: Tile, src: Tile, sort_width: SupportsIndex = 32, descending: bool = False, *,
    wait: _Wait = None
) -> Event:
    """Sort each run of sort_width columns, and give each value's old position within its run.

    An extension: Ascend has no intrinsic for it. The three tiles have the same valid region, and dst_index is
    uint32. sort_width is from 1 to 64, and the last run may be short. The order is stable, the two zeros tie, and
    NaNs come last in both directions.
    """
def SET_QUANT_SCALAR(pre_quant: SupportsFloat, *, wait: _Wait = None) -> Event:
    """Set the core's register for one quantisation scale."""
def SET_QUANT_VECTOR(fp: Tile, *, wait: _Wait = None) -> Event:
    """Point the core's register for per-column quantisation scales at a Scaling tile."""
@overload
def TPRINT(src: Tile, *, wait: _Wait = None) -> Event:
    """Print a tile's valid region, for debugging."""
@overload
def TPRINT(src: Tensor, *, wait: _Wait = None) -> Event:
    """Print a view of a tensor, for debugging."""
@overload
def TMATMUL_MX(dst: Tile, a: Tile, a_scale: Tile, b: Tile, b_scale: Tile, *, wait: _Wait = None) -> Event:
    """dst = the product of the matrix a and the matrix b, each times its scales.

    The valid regions are M × K for a, K × N for b and M × N for dst, which is float32. A 4-bit type holds pairs
    along K, so a is then M × K/2 and b is K/2 × N. a and b are both float8, both MX 4-bit types, or both HiF4,
    which no target has. Each 32 along K share a float8_e8m0 scale, 2 to the power code - 127, where 255 is NaN.
    a_scale is M × K/32 and b_scale is K/32 × N. HiF4 has four uint8 for each 64, as TQUANT writes them. A chip
    reads each scale tile at its factor's address >> 4, so a manual kernel must place it there. It takes K in 64s.
    """
@overload
def TMATMUL_MX(dst: Tile, acc: Tile, a: Tile, a_scale: Tile, b: Tile, b_scale: Tile, *, wait: _Wait = None) -> Event:
    """dst = the product of the matrix a and the matrix b, each times its scales, added to acc.

    The valid regions are M × K for a, K × N for b and M × N for dst, which is float32. A 4-bit type holds pairs
    along K, so a is then M × K/2 and b is K/2 × N. a and b are both float8, both MX 4-bit types, or both HiF4,
    which no target has. Each 32 along K share a float8_e8m0 scale, 2 to the power code - 127, where 255 is NaN.
    a_scale is M × K/32 and b_scale is K/32 × N. HiF4 has four uint8 for each 64, as TQUANT writes them. A chip
    reads each scale tile at its factor's address >> 4, so a manual kernel must place it there. It takes K in 64s.
    """
@overload
def TMATMUL_MX(dst: Tile, a: Tile, a_scale: Tile, b: Tile, b_scale: Tile, bias: Tile, *, wait: _Wait = None) -> Event:
    """dst = the product of the matrix a and the matrix b, each times its scales, with the row bias added to each
    row.

    The valid regions are M × K for a, K × N for b and M × N for dst, which is float32. A 4-bit type holds pairs
    along K, so a is then M × K/2 and b is K/2 × N. a and b are both float8, both MX 4-bit types, or both HiF4,
    which no target has. Each 32 along K share a float8_e8m0 scale, 2 to the power code - 127, where 255 is NaN.
    a_scale is M × K/32 and b_scale is K/32 × N. HiF4 has four uint8 for each 64, as TQUANT writes them. A chip
    reads each scale tile at its factor's address >> 4, so a manual kernel must place it there. It takes K in 64s.
    """
def TMATMUL_MX_ACC(
    dst: Tile, acc: Tile, a: Tile, a_scale: Tile, b: Tile, b_scale: Tile, *, wait: _Wait = None
) -> Event:
    """dst = the product of the matrix a and the matrix b, each times its scales, added to acc.

    The valid regions are M × K for a, K × N for b and M × N for dst, which is float32. A 4-bit type holds pairs
    along K, so a is then M × K/2 and b is K/2 × N. a and b are both float8, both MX 4-bit types, or both HiF4,
    which no target has. Each 32 along K share a float8_e8m0 scale, 2 to the power code - 127, where 255 is NaN.
    a_scale is M × K/32 and b_scale is K/32 × N. HiF4 has four uint8 for each 64, as TQUANT writes them. A chip
    reads each scale tile at its factor's address >> 4, so a manual kernel must place it there. It takes K in 64s.
    """
def TMATMUL_MX_BIAS(
    dst: Tile, a: Tile, a_scale: Tile, b: Tile, b_scale: Tile, bias: Tile, *, wait: _Wait = None
) -> Event:
    """dst = the product of the matrix a and the matrix b, each times its scales, with the row bias added to each
    row.

    The valid regions are M × K for a, K × N for b and M × N for dst, which is float32. A 4-bit type holds pairs
    along K, so a is then M × K/2 and b is K/2 × N. a and b are both float8, both MX 4-bit types, or both HiF4,
    which no target has. Each 32 along K share a float8_e8m0 scale, 2 to the power code - 127, where 255 is NaN.
    a_scale is M × K/32 and b_scale is K/32 × N. HiF4 has four uint8 for each 64, as TQUANT writes them. A chip
    reads each scale tile at its factor's address >> 4, so a manual kernel must place it there. It takes K in 64s.
    """
@overload
def TGEMV_MX(dst: Tile, a: Tile, a_scale: Tile, b: Tile, b_scale: Tile, *, wait: _Wait = None) -> Event:
    """dst = the product of the row a and the matrix b, each times its scales.

    The valid regions are 1 × K for a, K × N for b and 1 × N for dst, which is float32. A 4-bit type holds pairs
    along K, so a is then 1 × K/2 and b is K/2 × N. a and b are both float8, both MX 4-bit types, or both HiF4,
    which no target has. Each 32 along K share a float8_e8m0 scale, 2 to the power code - 127, where 255 is NaN.
    a_scale is 1 × K/32 and b_scale is K/32 × N. HiF4 has four uint8 for each 64, as TQUANT writes them. A chip
    reads each scale tile at its factor's address >> 4, so a manual kernel must place it there. It takes K in 64s.
    """
@overload
def TGEMV_MX(dst: Tile, acc: Tile, a: Tile, a_scale: Tile, b: Tile, b_scale: Tile, *, wait: _Wait = None) -> Event:
    """dst = the product of the row a and the matrix b, each times its scales, added to acc.

    The valid regions are 1 × K for a, K × N for b and 1 × N for dst, which is float32. A 4-bit type holds pairs
    along K, so a is then 1 × K/2 and b is K/2 × N. a and b are both float8, both MX 4-bit types, or both HiF4,
    which no target has. Each 32 along K share a float8_e8m0 scale, 2 to the power code - 127, where 255 is NaN.
    a_scale is 1 × K/32 and b_scale is K/32 × N. HiF4 has four uint8 for each 64, as TQUANT writes them. A chip
    reads each scale tile at its factor's address >> 4, so a manual kernel must place it there. It takes K in 64s.
    """
@overload
def TGEMV_MX(dst: Tile, a: Tile, a_scale: Tile, b: Tile, b_scale: Tile, bias: Tile, *, wait: _Wait = None) -> Event:
    """dst = the product of the row a and the matrix b, each times its scales, with the row bias added to each row.

    The valid regions are 1 × K for a, K × N for b and 1 × N for dst, which is float32. A 4-bit type holds pairs
    along K, so a is then 1 × K/2 and b is K/2 × N. a and b are both float8, both MX 4-bit types, or both HiF4,
    which no target has. Each 32 along K share a float8_e8m0 scale, 2 to the power code - 127, where 255 is NaN.
    a_scale is 1 × K/32 and b_scale is K/32 × N. HiF4 has four uint8 for each 64, as TQUANT writes them. A chip
    reads each scale tile at its factor's address >> 4, so a manual kernel must place it there. It takes K in 64s.
    """
def TGEMV_MX_ACC(dst: Tile, acc: Tile, a: Tile, a_scale: Tile, b: Tile, b_scale: Tile, *, wait: _Wait = None) -> Event:
    """dst = the product of the row a and the matrix b, each times its scales, added to acc.

    The valid regions are 1 × K for a, K × N for b and 1 × N for dst, which is float32. A 4-bit type holds pairs
    along K, so a is then 1 × K/2 and b is K/2 × N. a and b are both float8, both MX 4-bit types, or both HiF4,
    which no target has. Each 32 along K share a float8_e8m0 scale, 2 to the power code - 127, where 255 is NaN.
    a_scale is 1 × K/32 and b_scale is K/32 × N. HiF4 has four uint8 for each 64, as TQUANT writes them. A chip
    reads each scale tile at its factor's address >> 4, so a manual kernel must place it there. It takes K in 64s.
    """
def TGEMV_MX_BIAS(
    dst: Tile, a: Tile, a_scale: Tile, b: Tile, b_scale: Tile, bias: Tile, *, wait: _Wait = None
) -> Event:
    """dst = the product of the row a and the matrix b, each times its scales, with the row bias added to each row.

    The valid regions are 1 × K for a, K × N for b and 1 × N for dst, which is float32. A 4-bit type holds pairs
    along K, so a is then 1 × K/2 and b is K/2 × N. a and b are both float8, both MX 4-bit types, or both HiF4,
    which no target has. Each 32 along K share a float8_e8m0 scale, 2 to the power code - 127, where 255 is NaN.
    a_scale is 1 × K/32 and b_scale is K/32 × N. HiF4 has four uint8 for each 64, as TQUANT writes them. A chip
    reads each scale tile at its factor's address >> 4, so a manual kernel must place it there. It takes K in 64s.
    """
def TIMG2COL(
    dst: Tile, src: ConvTile, pos_m: SupportsIndex = 0, pos_k: SupportsIndex = 0,
    mode: SetFmatrixMode = SetFmatrixMode.FMATRIX_A_MANUAL, *, wait: _Wait = None
) -> Event:
    """Lay out a feature map's patches as rows: dst[r, c] is element pos_k + c of the patch at position pos_m + r.

    src holds images of c1 planes, each of fmap_h × fmap_w pixels of C0 channels, where C0 elements are 32 bytes.
    That is NC1HWC0, and NDC1HWC0 with N × D images. Positions run over the images, then the output's rows, then
    its columns. A patch runs over the planes, then the filter's rows, its columns, and the channels. Outside the
    image, and from channel channel_size on, the element is pad_value. On a chip, pos_k is a multiple of C0.
    """
def SETFMATRIX(src: ConvTile, mode: SetFmatrixMode = SetFmatrixMode.FMATRIX_A_MANUAL, *, wait: _Wait = None) -> Event:
    """Latch a ConvTile's height, width and padding into the registers that TIMG2COL reads.

    It reads only the fields, so the tile need hold nothing yet.
    """
def SET_IMG2COL_RPT(
    src: ConvTile, mode: SetFmatrixMode = SetFmatrixMode.FMATRIX_A_MANUAL, *, wait: _Wait = None
) -> Event:
    """Latch a ConvTile's repeat fields into the registers that TIMG2COL reads.

    It reads only the fields, so the tile need hold nothing yet.
    """
def SET_IMG2COL_PADDING(
    src: ConvTile, mode: SetFmatrixMode = SetFmatrixMode.FMATRIX_A_MANUAL, *, wait: _Wait = None
) -> Event:
    """Latch a ConvTile's pad value into the registers that TIMG2COL reads.

    It reads only the fields, so the tile need hold nothing yet.
    """
def TRANDOM(
    dst: Tile, key: Sequence[int], counter: Sequence[int], rounds: SupportsIndex = 10, *, wait: _Wait = None
) -> Event:
    """Fill a tile with random bits from Philox4x32: dst[r, c] is word c mod 4 for counter + r * S + c / 4.

    rounds is 7 or 10. The counter is one 128-bit number, low word first, and is not updated. For C valid columns,
    S is 64 * (ceil(C / 256) - 1) + (C - 1) mod 64 + 1. If 256 divides C, the rows are one unbroken stream. A call
    uses no counter from counter + rows * max(S, C / 4) on.
    """
def core_id() -> int:
    """The number of this core, from 0 to core_count() - 1."""
def core_count() -> int:
    """How many cores run the kernel."""
def device_id() -> int:
    """The number of this device, from 0 to device_count() - 1."""
def device_count() -> int:
    """How many devices run the kernel. It is known when compiling.

    With devices=N, axis 0 of each tensor counts the devices, and view.on(device) is the same view on a peer.
    """
def TASSIGN(tile: Tile, address: SupportsIndex, *, wait: _Wait = None) -> None:
    """Place a tile at a byte address of its buffer.

    It is only for @pto.kernel(manual=True); otherwise the compiler does this. The address is a multiple of 32,
    and the tile ends inside the buffer.
    """
def pipe_barrier(pipe: Pipe) -> None:
    """Finish a pipe's earlier work before its later work starts; with Pipe.ALL, every pipe's.

    It is only for @pto.kernel(manual=True); otherwise the compiler does this.
    """
def set_flag(source: Pipe, target: Pipe, flag: SupportsIndex) -> None:
    """Raise a flag for the target pipe once the source pipe has finished its earlier work.

    It is only for @pto.kernel(manual=True); otherwise the compiler does this. Each ordered pair of pipes has
    flags 0 to 7.
    """
def wait_flag(source: Pipe, target: Pipe, flag: SupportsIndex) -> None:
    """Hold the target pipe's later work until the source pipe raises the flag, and then lower it.

    It is only for @pto.kernel(manual=True); otherwise the compiler does this. Each wait_flag answers one set_flag
    with the same pipes and flag.
    """
def SYNCALL(
    kind: SyncCoreType | None = None, counter: Tensor | None = None, count: SupportsIndex = 0, *, wait: _Wait = None
) -> None:
    """Wait until every core has reached this barrier.

    Every core must reach it. Afterwards a core may read what the others stored before it. With kind=AIVOnly or
    AICOnly, only the vector cores or only the cube cores meet. Mix needs both kinds. With a counter, an int32
    that starts at 0, it is the soft form: count cores meet, or all if count is 0, and the others do not call it.
    """
def on_cube() -> bool:
    """Whether this is the cube core's half. It is known when compiling.

    It is only for @pto.kernel(manual=True), and makes the kernel run on groups of a cube core and two vector
    cores.
    """
def on_vector() -> bool:
    """Whether this is the vector cores' half. It is known when compiling.

    It is only for @pto.kernel(manual=True), and makes the kernel run on groups of a cube core and two vector
    cores.
    """
def subcore_id() -> int:
    """Which of its group's vector cores this is, 0 or 1. It is 0 on the cube core.

    It is only for @pto.kernel(manual=True), and makes the kernel run on groups of a cube core and two vector
    cores.
    """
def set_core_flag(pipe: Pipe, flag: SupportsIndex, peers: Peers = Peers.Partners) -> None:
    """Add 1 to a flag of other cores once the pipe has finished its earlier work.

    It is only for @pto.kernel(manual=True), and makes the kernel run on groups of a cube core and two vector
    cores. The ids are 0 to 15, of which SYNCALL uses 11 to 14. On a2a3 a flag counts up to 15. Partners are a
    cube core's two vector cores, or a vector core's cube core. On a5 a cube core may name Vector0 or Vector1
    instead. With BothVectors or SameKind, the flag rises on all of those cores once each has set it.
    """
def wait_core_flag(pipe: Pipe, flag: SupportsIndex, peers: Peers = Peers.Partners) -> None:
    """Hold the pipe's later work until other cores have set the flag, and then subtract 1.

    It is only for @pto.kernel(manual=True), and makes the kernel run on groups of a cube core and two vector
    cores. On a2a3 it holds the whole core, whichever pipe it names. A cube core needs a set from each of its
    vector cores, unless it names Vector0 or Vector1.
    """
def TPipe(
    flag: SupportsIndex, direction: Direction, slot_size: SupportsIndex, slots: SupportsIndex,
    local_slots: SupportsIndex = 2, no_split: bool = False, *, ring: Tensor | None = None,
    c2v_base: SupportsIndex | None = None, v2c_base: SupportsIndex | None = None
) -> Fifo:
    """Make this core's end of a FIFO between a cube core and its vector cores.

    It is only for @pto.kernel(manual=True), and makes the kernel run on groups of a cube core and two vector
    cores. It takes the flags between cores from flag on: two, or four if it runs both ways. slot_size is the
    bytes of one entry before it is split, and a multiple of 32. ring is this group's global memory for the slots:
    one axis of adjacent elements, of any type. On a5 only the _GM directions use it. Popped tiles arrive at
    c2v_base in the Vec buffer, and at v2c_base in the Mat buffer. Its entry(dtype, shape) is a view for TALLOC
    and TPOP to point at a slot of the ring.
    """
def TALLOC(
    pipe: Fifo, entry: Tensor, split: TileSplitAxis = TileSplitAxis.TILE_NO_SPLIT, *, wait: _Wait = None
) -> Event:
    """Wait for room in a FIFO, and point an entry at its next slot, for TSTORE to fill.

    It is only for @pto.kernel(manual=True), and makes the kernel run on groups of a cube core and two vector
    cores. The ring is in global memory.
    """
def TPUSH(
    pipe: Fifo, src: Tile | Tensor, split: TileSplitAxis = TileSplitAxis.TILE_NO_SPLIT, *, dtype: object = None,
    relu: ReluPreMode = ReluPreMode.NoRelu, pre_quant: SupportsFloat | None = None, wait: _Wait = None
) -> Event:
    """Wait for room in a FIFO, send a tile's valid region, and signal it. With an entry, only signal.

    It is only for @pto.kernel(manual=True), and makes the kernel run on groups of a cube core and two vector
    cores. An Acc tile leaves on FIX, and a Vec tile on MTE3. With a split, the cube's tile is whole and each
    vector core has half. Without one, both vector cores take part on a2a3, and only vector core 0 on a5. dtype,
    relu and pre_quant convert an Acc tile as TSTORE does. On a5 it then cannot be split.
    """
def TPOP(
    pipe: Fifo, dst: Tile | Tensor, split: TileSplitAxis = TileSplitAxis.TILE_NO_SPLIT, *, wait: _Wait = None
) -> Event:
    """Wait for a FIFO's next entry, and give a tile its address and contents, or point an entry at it.

    It is only for @pto.kernel(manual=True), and makes the kernel run on groups of a cube core and two vector
    cores. From a ring in global memory, the tile's valid region is loaded on MTE2 and the slot is released. In a
    ring on chip, the tile is the slot itself until TFREE. V waits for a Vec tile, and MTE1 for a Mat. With a
    split, the cube's tile is whole and each vector core has half. Without one, both vector cores take part on
    a2a3, and only vector core 0 on a5.
    """
def TFREE(
    pipe: Fifo, entry: Tensor | TileSplitAxis | None = None, split: TileSplitAxis = TileSplitAxis.TILE_NO_SPLIT, *,
    wait: _Wait = None
) -> Event:
    """Release the slot of the latest TPOP, once the pipe that waited for it has finished its earlier work.

    It is only for @pto.kernel(manual=True), and makes the kernel run on groups of a cube core and two vector
    cores. For a tile, leave the entry out: TFREE(pipe, split). That does nothing on a2a3, where TPOP has released
    the slot.
    """
