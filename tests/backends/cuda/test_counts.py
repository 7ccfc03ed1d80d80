"""The counts that stand in for times: benchmarks/gpu_counts.py."""

import importlib

import pytest
from support import ROOT, emulator

pathfinder = pytest.importorskip("cuda.pathfinder")

LISTING = """
.L_outer:
  /*0000*/ MOV R0, RZ ;
.L_turn:
  /*0010*/ @P0 BRA `(.L_wide) ;
  /*0020*/ LDG.E R1, [R2] ;
  /*0030*/ LDG.E R1, [R2] ;
  /*0040*/ LDG.E R1, [R2] ;
  /*0050*/ BRA `(.L_joined) ;
.L_wide:
  /*0060*/ LDG.E.128 R4, [R2] ;
  /*0070*/ LDG.E.128 R8, [R2] ;
.L_joined:
  /*0080*/ @P1 BRA `(.L_none) ;
.L_survivor:
  /*0090*/ STS [R3], R0 ;
  /*00a0*/ @P2 BRA `(.L_survivor) ;
.L_none:
  /*00b0*/ @P3 BRA `(.L_turn) ;
  /*00c0*/ @P4 BRA `(.L_outer) ;
  /*00d0*/ EXIT ;
"""


@pytest.fixture
def benchmark_named(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module


def test_a_turn_is_its_longest_way_through_the_wide_loads(benchmark_named):
    sass = benchmark_named("sass")
    assert sass.reading_loop(LISTING) == (7, 32)
    assert sass.reading_loop(LISTING.replace(".128", "")) is None


@pytest.mark.slow
@pytest.mark.dependency
def test_a_long_row_meets_the_targets(benchmark_named):
    if reason := emulator.why_no_emulator():
        pytest.skip(reason)
    if not pathfinder.find_nvidia_binary_utility("nvdisasm"):
        pytest.skip("nvdisasm is not installed")
    gpu_counts = benchmark_named("gpu_counts")
    _, counts = gpu_counts.count(gpu_counts.TOP_K[1])
    assert counts.reads > 1 and counts.instructions and not counts.misses(), counts
