"""a5 works out its last repeat as one less than their number, which for an empty tile wraps round to 65,535."""

import re

import numpy as np
import pytest
from support.export_cases import loaded

import ptokit.lang as pto
from ptokit.dtypes import I32, U32


def transposed(row, a):
    column = pto.Tile(I32, (64, 8))
    column.set_valid(row.valid_cols, 1)
    pto.TTRANS(column, row)
    return column.T


def gathered(row, a):
    offsets = pto.full(8, 0, U32)
    pto.TGATHERB(row, loaded(a, 1), offsets)
    return row


def counted(row, a):
    pto.TCI(row, 0, tmp=pto.Tile(I32, (1, 8)))
    return row


@pto.kernel
def stored(out: pto.Tensor, a: pto.Tensor, helper: pto.Const):
    pto.store(out, helper(pto.load(out, 64), a))


@pytest.mark.parametrize(("helper", "name"), [(transposed, "TTRANS"), (gathered, "TGATHERB"), (counted, "TCI")])
def test_such_an_instruction_stands_behind_a_test_for_elements(tmp_path, helper, name):
    source = stored.export(tmp_path, np.zeros((1, 0), I32), np.zeros((1, 8), I32), helper, target="a5")[0]
    assert re.search(rf"if \(.* > 0\) {{\s*{name}\b", source.read_text("utf-8"))
