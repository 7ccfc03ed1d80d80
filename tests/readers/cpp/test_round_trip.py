"""Exports are compiled through ptokit's header, checked, and held to the bits that their Python kernels give."""

import os
import re
from typing import NamedTuple

import numpy as np
import pytest
from support import groups
from support.cpp_files import needs_compiler
from support.export_cases import CASES, sample

import ptokit
import ptokit.lang as pto
from ptokit.cli import main
from ptokit.dtypes import F16, F32

pytestmark = [needs_compiler, pytest.mark.files]
slow = pytest.mark.slow
TARGETS = ("a2a3", "a5")
MOST_BUFFERS = 12
# One case of each family, such as arithmetic-int8 for all the types. PTOKIT_EVERY_EXPORT=1 takes them all.
_FAMILIES = {name.partition("-")[0]: name for name in reversed(CASES)}
CHOSEN = list(CASES if os.environ.get("PTOKIT_EVERY_EXPORT") else _FAMILIES.values())


class Export(NamedTuple):
    """What the export's own check program does: its launch, and each buffer before and after the Python kernel."""

    source: str
    launch: str
    before: list[np.ndarray]
    after: list[np.ndarray | None]

    @staticmethod
    def read(folder):
        (check,) = folder.glob("*-check.cpp")
        stem, text = check.name.removesuffix("-check.cpp"), check.read_text("utf-8")
        data = np.frombuffer((folder / f"{stem}-example.bin").read_bytes().partition(b"\n")[2], np.uint8)
        before, after = [], []
        for use, size in re.findall(r"check\.(input|output)\((\d+)\)", text):
            first, second, data = np.split(data, [int(size), int(size) * (1 + (use == "output"))])
            before.append(first.copy())
            compared = f"buffer{len(after)}," in text.partition("check.wait")[2]
            after.append(second if compared else None)
        launch = re.search(r"launch_[^;]*;", text)[0].replace("check.stream()", "nullptr").replace(".device", "")
        if workspace := re.search(r"check\.allocate\((\d+) \* \w+\)", launch):
            each = re.search(r"workspace_bytes = (\d+)", (folder / f"{stem}.hpp").read_text("utf-8"))[1]
            launch = launch.replace(workspace[0], f"buffer{len(before)}")
            before.append(np.zeros(int(workspace[1]) * int(each), np.uint8))
            after.append(None)
        return Export(f"{stem}.cpp", launch, before, after)

    def assert_reproduced(self, kernel, target, *choice):
        kernel.run(*choice, *self.before, *[None] * (MOST_BUFFERS - len(self.before)), target=target)
        assert any(wanted is not None for wanted in self.after)
        for result, wanted in zip(self.before, self.after, strict=True):
            if wanted is not None:
                np.testing.assert_array_equal(result, wanted)


BUFFERS = ", ".join(f"char* buffer{number}" for number in range(MOST_BUFFERS))


def assert_round_trip(folder, target):
    export = Export.read(folder)
    path = folder / "example.cpp"
    path.write_text(f'#include "{export.source}"\nvoid example({BUFFERS}) {{ {export.launch} }}\n', encoding="utf-8")
    export.assert_reproduced(ptokit.from_file(path, entry="example"), target)


def test_an_export_is_checked_as_it_is(tmp_path):
    case = CASES["cores"]
    case.kernel.export(tmp_path, *case.arguments(), target="a2a3", cores=case.cores)
    assert_round_trip(tmp_path, "a2a3")


@pytest.fixture(scope="module", params=TARGETS)
def batches(request, tmp_path_factory):
    """The cases in one file for each kind of core, since starting the compiler costs more than a kernel does."""
    target, folder, found, texts = request.param, tmp_path_factory.mktemp("exports"), {}, {}
    for number, name in enumerate(CHOSEN):
        case = CASES[name]
        if target in case.targets:
            case.kernel.export(folder / str(number), *case.arguments(), target=target, cores=case.cores)
            export = Export.read(folder / str(number))
            text = (folder / str(number) / export.source).read_text("utf-8")
            kind = re.search(r"for the (.*) cores of", text)[1]
            includes, launches = texts.setdefault(kind, ([], []))
            own = re.search(r"void (\w+_kernel)\(", text)[1], export.launch.partition("(")[0]
            # Each export has its own copy of the support headers, of which one is enough.
            text = re.sub(r'#include "(ptokit-.*)"', r"#include <\1>", text)
            (folder / str(number) / export.source).write_text(text, encoding="utf-8")
            for support in (folder / str(number)).glob("ptokit-*"):
                support.replace(folder / support.name)
            renamed = "".join(f"#undef {each}\n#define {each} {each}_{number}\n" for each in own)
            halves = "".join(
                f"#undef {each}\n#define {each} {each}_{number}\n"
                for each in ("cube_half", "vector_half", "helper", "cube_helper", "vector_helper")
            )
            includes.append(f'{renamed}{halves}#include "{number}/{export.source}"\n')
            launches.append(f"case {number}: {export.launch.replace('(', f'_{number}(', 1)} break;\n")
            found[name] = export, kind, number
    kernels = {}
    for kind, (includes, launches) in texts.items():
        path = folder / f"{kind}.cpp"
        example = f"void example(int which, {BUFFERS}) {{ switch (which) {{\n{''.join(launches)} }} }}\n"
        path.write_text("".join(includes) + example, encoding="utf-8")
        kernels[kind] = ptokit.from_file(path, entry="example", include=[folder])
    return target, {name: (export, kernels[kind], number) for name, (export, kind, number) in found.items()}


@slow
@pytest.mark.parametrize("name", CHOSEN)
def test_each_kind_of_case_of_the_export(batches, name):
    target, found = batches
    if name not in found:
        pytest.skip("the chip lacks it")
    export, kernel, number = found[name]
    export.assert_reproduced(kernel, target, number)


@slow
@pytest.mark.parametrize(
    ("target", "call"),
    [
        ("a5", "topk --shape 2x4096 -k 300 --dtype uint16"),
        ("a2a3", "topk --shape 4x512 -k 8 --dtype float16"),
        ("a2a3", "median --shape 1x5000 --dtype int32"),
        ("a5", "sort --shape 3x700 --dtype float32"),
    ],
)
def test_operators(tmp_path, target, call):
    assert main(["export", *call.split(), "--target", target, "--cores", "2", "-o", str(tmp_path)]) == 0
    assert_round_trip(tmp_path, target)


Direction, Split = pto.Direction, pto.TileSplitAxis


@slow
@pytest.mark.parametrize(
    ("target", "kernel", "constants"),
    [
        ("a2a3", groups.squares, (Direction.C2V, Split.TILE_LEFT_RIGHT, 2)),
        ("a5", groups.squares, (Direction.C2V, Split.TILE_UP_DOWN, 2)),
        ("a2a3", groups.round_trip, (Direction.BOTH, Split.TILE_UP_DOWN, "late")),
        ("a5", groups.round_trip, (Direction.BOTH, Split.TILE_UP_DOWN, "late")),
        ("a5", groups.by_entries, (Direction.C2V_GM, Split.TILE_UP_DOWN, False)),
    ],
)
def test_manual_kernels_with_fifos(tmp_path, target, kernel, constants):
    a, workspace = groups.matrices(5), np.zeros((1, groups.RING), np.uint8)
    kernel.export(tmp_path, np.zeros_like(a), a, workspace, *constants, target=target)
    assert_round_trip(tmp_path, target)


@pto.kernel
def gated(out: pto.Tensor, a: pto.Tensor, b: pto.Tensor):
    for at in range(pto.core_id(), a.shape[0], pto.core_count()):
        product = pto.load(a[at], (32, 32)) @ pto.load(b, (32, 32))
        pto.store(out[at], pto.maximum(product, 0.0).astype(np.float16) @ pto.load(b, (32, 32)))


@slow
@pytest.mark.parametrize("target", TARGETS)
def test_a_kernel_that_the_compiler_splits(tmp_path, target):
    gated.export(
        tmp_path, np.zeros((5, 32, 32), F32), sample(F16, (5, 32, 32)), sample(F16, (32, 32), 1), target=target, cores=2
    )
    assert_round_trip(tmp_path, target)
