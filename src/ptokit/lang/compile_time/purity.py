"""The library code that may run when compiling, because its result depends on its arguments alone.

This is an allow-list. Other Python code is read (`survey`), and other native code never runs in a kernel.
"""

import functools
import os
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import numpy as np

_BUILTINS = """
    abs all any ascii bin bool bytearray bytes callable chr classmethod complex delattr dict divmod enumerate filter
    float format frozenset getattr hasattr hash hex int isinstance issubclass iter len list map max min next object oct
    ord pow property range repr reversed round set setattr slice sorted staticmethod str sum super tuple type zip
    NoneType NotImplementedType ellipsis mappingproxy dict_keys dict_values dict_items odict_keys odict_values
    odict_items getset_descriptor member_descriptor
"""
_PACKAGES = """
    abc array base64 binascii bisect cmath collections colorsys contextlib copy dataclasses decimal enum fractions
    functools heapq itertools json math numbers operator re reprlib statistics string struct textwrap types typing
    unicodedata zlib numpy ml_dtypes scipy.constants scipy.fft scipy.integrate scipy.interpolate scipy.linalg
    scipy.optimize._zeros_py scipy.signal scipy.special
    ptokit.dtypes ptokit.ir.memory ptokit.isa ptokit.numpy ptokit.ops
"""
_SINGLE = """
    datetime.timedelta torch.Size torch.device torch.dtype torch.finfo torch.iinfo sys.float_info sys.version_info
"""
# The modules of SciPy's probability distributions, which are pure but for drawing from them.
DISTRIBUTIONS = ("scipy.stats._continuous_distns", "scipy.stats._discrete_distns", "scipy.stats._distn_infrastructure")
# What those packages have for chance, files and the process's settings.
_PACKAGES_EXCEPTED = "numpy.ctypeslib numpy.f2py numpy.lib.format numpy.lib.npyio numpy.random numpy.testing"
_NAMES_EXCEPTED = """
    __subclasses__ chdir dump fromfile fromregex genfromtxt getcontext load loadtxt memmap qmc_quad rvs samples save
    savetxt savez savez_compressed set_printoptions setbufsize setcontext seterr seterrcall tofile
"""

_PURE_BUILTINS = frozenset(_BUILTINS.split())
_PURE_PACKAGES = tuple(f"{name}." for name in (*_PACKAGES.split(), *DISTRIBUTIONS))
_PURE_NAMES = frozenset(_SINGLE.split())
_IMPURE_PACKAGES = tuple(f"{name}." for name in _PACKAGES_EXCEPTED.split())
_IMPURE_NAMES = frozenset(_NAMES_EXCEPTED.split())
NATIVE_FUNCTIONS = (BuiltinFunctionType, np.ufunc, *map(type, (np.sum, str.join, int.__add__, (0).__add__)))
_NAMED: tuple[Any, ...] = (type, FunctionType, *NATIVE_FUNCTIONS)
_STANDARD_LIBRARY = os.path.dirname(functools.__file__)
_CACHED = type(functools.cache(abs))


def is_pure_package(name: str) -> bool:
    dotted = f"{name.removeprefix('_')}."  # `_operator` is the native half of `operator`.
    return dotted.startswith(_PURE_PACKAGES) and not dotted.startswith(_IMPURE_PACKAGES)


def module_of(code: Any) -> str:
    """Where a function was written. `__module__` is no guide, since decorators copy it."""
    name = code.__globals__.get("__name__") if isinstance(code, FunctionType) else getattr(code, "__module__", None)
    return name if isinstance(name, str) else ""


def is_pure(code: Any) -> bool:
    """Whether a function, method or class is on the list. It may still change, or call, what it is given."""
    if isinstance(code, np.ufunc):
        return not code.__name__.endswith("(vectorized)")  # Those of np.frompyfunc call anything.
    if not isinstance(code, _NAMED) or code.__name__ in _IMPURE_NAMES:
        return False
    if not isinstance(code, type | FunctionType):
        owner = getattr(code, "__objclass__", None) or getattr(code, "__self__", None)
        if owner is not None and not isinstance(owner, ModuleType):
            return is_pure(_definer(owner, code.__name__))
    module = module_of(code)
    if module == "builtins":
        return code.__name__ in _PURE_BUILTINS or (isinstance(code, type) and issubclass(code, BaseException))
    return is_pure_package(module) or f"{module}.{code.__name__}" in _PURE_NAMES


def _definer(owner: Any, name: str) -> type:
    classes = (*owner.__mro__, *type(owner).__mro__) if isinstance(owner, type) else type(owner).__mro__
    return next((kind for kind in classes if name in vars(kind)), classes[0])


def is_query(value: Any) -> bool:
    """Whether it gives the same answer throughout a run, for reasons that cannot be watched. It is asked at each run.

    A cached function is one whatever it does, since only its first call does anything.
    """
    return type(value) is _CACHED or value is os.environ or value is os.getenv or value is os.cpu_count


def name_of(value: Any) -> str:
    """For messages."""
    if isinstance(value, ModuleType):
        return f"the module {value.__name__}"
    if isinstance(value, _NAMED):
        module, name = module_of(value).removeprefix("_"), getattr(value, "__qualname__", value.__name__)
        return name if module in ("", "builtins") else f"{module}.{name}"
    return f"a {name_of(type(value))}"


def is_installed(function: FunctionType) -> bool:
    """Whether it comes with Python or with an installed package, and so is not the kernel's author's to mend."""
    file = function.__code__.co_filename
    return "site-packages" in file or "dist-packages" in file or file.startswith((_STANDARD_LIBRARY, "<frozen"))
