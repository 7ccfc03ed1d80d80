"""The instructions, modes and element types that C++ can name, in the order by which its messages number them."""

from __future__ import annotations

import enum
from typing import Any, get_args

from ptokit import ir
from ptokit.backends.ascend.expressions import element_type
from ptokit.dtypes import BOOL, ELEMENT_TYPES, F8_E8M0, F32, F64, FLOAT4S, INTEGERS, DType, name_of
from ptokit.isa import INSTRUCTIONS
from ptokit.isa.cpp import value_text
from ptokit.isa.devices import TYPICAL
from ptokit.isa.model import Form
from ptokit.isa.removed import RENAMED

# Ascend's library at the version that ptokit follows has these under their old names.
_OLD_NAMES = ("TFUSEDMULADD", "TMULADDDST")
# In C++ it only gives a tile an address, so the header has it beside TASSIGN.
_WRITTEN_BY_HAND = ("TRESHAPE",)


def _forms_in_cpp() -> dict[str, list[Form]]:
    forms = {
        name: [
            form for form in listed if not form.extension and form.types.keys() - {None} and not form.chip.overload_of
        ]
        for name, listed in INSTRUCTIONS.items()
        if name not in _WRITTEN_BY_HAND
    }
    forms |= {name: forms[RENAMED[name]] for name in _OLD_NAMES}
    return {name: listed for name, listed in forms.items() if listed}


FORMS = _forms_in_cpp()
INSTRUCTION_NAMES = list(FORMS)

# Modes that choose how a chip does something, and change nothing that the simulator computes.
_PRECISIONS = ("Pow", "Div", "Sqrt", "Rsqrt", "Recip", "Exp", "Log", "Fmod", "FmodS", "Rem", "RemS")
WITHOUT_EFFECT: dict[str, dict[str, int]] = {
    **{f"{name}Algorithm": {"DEFAULT": 0, "HIGH_PRECISION": 1} for name in _PRECISIONS},
    "PrintFormat": {"Width8_Precision4": 0, "Width8_Precision2": 1, "Width10_Precision6": 2},
    "TInsertMode": {"SPLIT2": 2, "SPLIT4": 3},
}
_PHASES = {"Unspecified": 0, "Partial": 2, "Final": 3}


def _numbered(names: str) -> dict[str, int]:
    return {name: number for number, name in enumerate(names.split())}


# The other modes that no declaration has as an option.
_CPP_ONLY: dict[str, dict[str, int]] = {
    "TileType": _numbered("Vec Mat Left Right Acc Bias Scaling ScaleLeft ScaleRight Ctrl"),
    "BLayout": _numbered("RowMajor ColMajor"),
    "SLayout": _numbered("NoneBox RowMajor ColMajor"),
    "PadValue": _numbered("Null Zero Max Min") | {"CustomBase": 1 << 32},
    "CompactMode": _numbered("Null Normal RowPlusOne RowAlignedPadding"),
    "Layout": _numbered("ND DN NZ SCALE MX_A_ND MX_A_DN MX_A_ZZ MX_B_ND MX_B_DN MX_B_NN NC1HWC0 NCHW NHWC FRACTAL_Z")
    | {"NDC1HWC0": 14},
    "SyncAllMode": _numbered("Hard Soft"),
    "SyncCoreType": {kind.name: kind.value for kind in ir.SyncCoreType},
    "AccPhase": _PHASES | {"Unknown": 0},
    "STPhase": _PHASES,
    "AccToVecMode": _numbered("SingleModeVec0 SingleModeVec1 DualModeSplitM DualModeSplitN"),
    "TFillPadMode": _numbered("Normal InPlace Expand"),
    "QuantType": _numbered("MXFP8 MXFP4_E2M1 INT8_SYM INT8_ASYM"),
    "QuantScaleAlg": _numbered("OCP NV"),
}


def _declared_modes() -> dict[str, dict[str, enum.Enum]]:
    """The options' values, by the C++ names of their type and their own."""
    modes: dict[str, dict[str, enum.Enum]] = {}
    for option in (
        option for forms in (*FORMS.values(), TYPICAL.values()) for form in forms for option in form.options
    ):
        for kind in get_args(option.type) or (option.type,):
            for member in kind if issubclass(kind, enum.Enum) else ():
                type_name, _, name = value_text(option, member).rpartition("::")
                modes.setdefault(type_name, {})[name] = member
    return modes


DECLARED_MODES = _declared_modes()
MODES = {
    **{
        kind: {
            name: each.value if isinstance(each.value, int) else at for at, (name, each) in enumerate(listed.items())
        }
        for kind, listed in DECLARED_MODES.items()
    },
    **WITHOUT_EFFECT,
    **_CPP_ONLY,
}
MODE_TYPES = list(MODES)


def name_in(kind: str, value: int) -> str | None:
    """The name of a mode's value, if it has one."""
    return next((name for name, number in MODES[kind].items() if number == value), None)


# The types that a host compiler lacks are classes, numbered from 1. Built-in ones are numbered by kind and size.
_BUILT_IN = (*INTEGERS, F32, F64, BOOL)
_DECLARED_CLASSES = {element_type(dtype): dtype for dtype in ELEMENT_TYPES if dtype not in _BUILT_IN}
_DECLARED_CLASSES |= {element_type(F8_E8M0): F8_E8M0} | {f"{name_of(dtype)}_t": dtype for dtype in FLOAT4S}
_OTHER_CLASSES = ("hifloat8_t",)
CLASS_TYPES = list(dict.fromkeys((*_DECLARED_CLASSES, *_OTHER_CLASSES)))
DTYPES: dict[int, DType] = {ord(dtype.kind) << 8 | dtype.itemsize: dtype for dtype in _BUILT_IN}
DTYPES |= {CLASS_TYPES.index(name) + 1: dtype for name, dtype in _DECLARED_CLASSES.items()}

_Pipe = ir.Pipe
# An Event names two operations. These are the ones that are not simply an instruction with one pipe.
_OPERATIONS: dict[Any, str] = {
    _Pipe.S: "SCALAR TRESHAPE",
    _Pipe.V: "VECTOR TEXPANDS TMOV_V2V TFILLPAD_VEC MGATHER_VEC",
    _Pipe.MTE1: "TMOV_M2B TMOV_M2L TMOV_M2R TEXTRACT_M2LR",
    _Pipe.MTE2: "TEXPANDS_MAT TFILLPAD_MAT MGATHER_MAT",
    _Pipe.MTE3: "TSTORE_VEC TSTORE_MAT",
    _Pipe.FIX: "TMOV_V2M TEXTRACT_V2M TMOV_M2S TMOV_A2V TMOV_A2M TSTORE_ACC TEXTRACT_A2M TINSERT_A2M",
}
EVENT_PIPES: dict[str, ir.Pipe] = {
    **{name: forms[0].pipe for name, forms in FORMS.items() if isinstance(forms[0].pipe, ir.Pipe) and "." not in name},
    **{name: pipe for pipe, names in _OPERATIONS.items() for name in names.split()},
}
# By the chips' own numbers, which some kernels write in place of the names.
PIPES: dict[int, ir.Pipe] = {
    **dict(enumerate(ir.Pipe[name] for name in ("S", "V", "M", "MTE1", "MTE2", "MTE3", "ALL"))),
    10: ir.Pipe.FIX,
}
