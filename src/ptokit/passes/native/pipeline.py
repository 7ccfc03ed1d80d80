"""The passes that the CPU and CUDA back ends share, in their order."""

import dataclasses
from collections.abc import Callable

from ptokit import ir
from ptokit.isa.devices import spans_devices
from ptokit.passes.native.addresses import honour_addresses
from ptokit.passes.native.counting import histograms_as_counts
from ptokit.passes.native.dead_code import drop_dead_stores, drop_unread_variables
from ptokit.passes.native.devices import on_threads
from ptokit.passes.native.forwarding import forward_definitions
from ptokit.passes.native.fuse import fuse
from ptokit.passes.native.hoisting import hoist_scalars
from ptokit.passes.native.lower import lower
from ptokit.passes.native.transposed_views import stage_transposed_views
from ptokit.passes.rewriting import rewritten


def to_loops(
    program: ir.Program,
    apart: Callable[[ir.Statement], bool] = lambda step: False,
    open_bytes: int = 1 << 20,
    direct: bool = False,
    fused_counts: bool = False,
) -> ir.Program:
    """A program of fused loops.

    `apart` picks the primitives for which the back end has a better way. `open_bytes` is how much of an on-chip
    buffer it can spare for addresses that cannot be bounded; the default is more than any chip has. With
    `direct`, a Matmul or a transposition may read and write tensors, and prefetches are kept. With `fused_counts`, no
    Histogram is left, and counts are steps of loops.
    """
    on_devices = spans_devices(program)
    if ir.is_mixed(program):
        from ptokit.passes.native.groups import as_one_core  # Few kernels need it, and a first call waits for imports.

        program = as_one_core(program, open_bytes)
    else:
        program = honour_addresses(program, open_bytes)
    program = lower(on_threads(program) if on_devices else program)
    if not direct:
        body = rewritten(program.body, lambda _, step: [] if isinstance(step, ir.Prefetch) else [step])
        program = dataclasses.replace(program, body=body)
    elif ir.multiplies(program):
        from ptokit.passes.native.factors import read_factors_in_place
        from ptokit.passes.native.sums import store_sums_directly

        program = store_sums_directly(drop_unread_variables(read_factors_in_place(program)))
    program = stage_transposed_views(histograms_as_counts(program) if fused_counts else program, direct)
    program = forward_definitions(hoist_scalars(drop_unread_variables(program)))
    program = fuse(drop_dead_stores(program), apart, fused_counts)
    return drop_dead_stores(program)
