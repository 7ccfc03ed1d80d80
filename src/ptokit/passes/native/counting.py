"""Turn histograms into counts, for a back end that makes those inside the loop that computes their bins."""

from __future__ import annotations

import dataclasses

from ptokit import ir
from ptokit.dtypes import I64, U32
from ptokit.passes.rewriting import rewritten


@ir.verified(ir.Stage.LOWERED)
def histograms_as_counts(program: ir.Program) -> ir.Program:
    def counted(_: ir.Statement, step: ir.Statement) -> ir.Block:
        if not isinstance(step, ir.Histogram):
            return [step]
        bins, place, where = ir.const(ir.Histogram.BINS), ir.load(step.bins), step.location
        one_more, is_counted = ir.acc(U32) + 1, place < ir.Histogram.BINS
        return [
            ir.Map(step.rows, bins, step.dst, ir.const(0, U32), location=where),
            ir.Scatter(
                step.rows, step.cols, step.dst, ir.ROW, place.convert(I64), one_more, is_counted, location=where
            ),
        ]

    return dataclasses.replace(program, body=rewritten(program.body, counted))
