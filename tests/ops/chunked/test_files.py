import tracemalloc

import numpy as np
import pytest
from support.selection import assert_same, expected_best, expected_ranks, make_rows

from ptokit.backends.device import CPU, Checked
from ptokit.ops.chunked import files
from ptokit.ops.chunked.formats.npy import open_npy
from ptokit.ops.chunked.formats.stored import Region
from ptokit.ops.chunked.questions import BestOf, RankOf
from ptokit.ops.quantiles.statistic import Statistic
from ptokit.selection.contract import Nans
from ptokit.selection.plans import Best

pytestmark = pytest.mark.files


def saved(directory, *arrays):
    for number, array in enumerate(arrays):
        np.save(directory / f"{number}.npy", array)
    return [open_npy(directory / f"{number}.npy") for number in range(len(arrays))]


def assert_exact(opened, axis, rows, device=CPU):
    def answer(question):
        steps = []
        found = files.answer(question, opened, axis, lambda *step: steps.append(step))
        assert steps[-1][0] == steps[-1][1]
        return [np.moveaxis(array, 0, -1) for array in found]

    n = rows.shape[-1]
    assert_same(answer(BestOf(device, Best(3, True))), expected_best(rows, Best(3, True)))
    assert_same(answer(RankOf(device, n // 2, Nans.ORDERED)), expected_ranks(rows, [n // 2]))
    (quantiles,) = answer(Statistic(False, np.array([0.2, 0.5])))
    np.testing.assert_array_equal(np.moveaxis(quantiles, -1, 0), np.quantile(rows, [0.2, 0.5], -1))


def data(*shape):
    return make_rows(np.random.default_rng(sum(shape)), "normal", shape, "f4").round(-1)


@pytest.mark.sampled
@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, lambda x: x.astype(">f4")], ids=["C", "F", "big"])
@pytest.mark.parametrize("chunk_bytes", [28, 200, 1 << 20])
@pytest.mark.parametrize("axis", [0, 1, 2, None])
def test_any_axis_in_chunks_of_any_size(tmp_path, monkeypatch, layout, chunk_bytes, axis):
    monkeypatch.setattr(files, "CHUNK_BYTES", chunk_bytes)
    monkeypatch.setattr(files, "MOST_ROWS", 4)
    x = data(3, 4, 9)
    assert_exact(saved(tmp_path, layout(x)), axis, x.reshape(-1) if axis is None else np.moveaxis(x, axis, -1))


@pytest.mark.parametrize("device", [CPU, pytest.param(Checked("sim"), marks=pytest.mark.slow)])
def test_several_files_are_one_row(tmp_path, device):
    parts = [data(0, 3), data(50), np.asfortranarray(data(7, 9)), data(1)]
    assert_exact(saved(tmp_path, *parts), None, np.concatenate([part.reshape(-1) for part in parts]), device)


@pytest.mark.parametrize("pattern", ["normal", "constant"])
def test_memory_does_not_grow_with_the_files(tmp_path, monkeypatch, pattern):
    monkeypatch.setattr(files, "CHUNK_BYTES", 1 << 19)
    opened, peaks = saved(tmp_path, make_rows(np.random.default_rng(0), pattern, (1 << 19,), "f4")), []
    for copies in (1, 8, 24):
        tracemalloc.start()
        files.answer(RankOf(CPU, 9, Nans.ORDERED), opened * copies, None, lambda *_: None)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1] < 1 << 22


def test_a_file_that_shrinks_while_it_is_read(tmp_path):
    (file,) = saved(tmp_path, data(100))
    file.path.write_bytes(file.path.read_bytes()[:-4])
    with pytest.raises(ValueError, match="cut short"):
        list(file.read([Region((0,), (100,))]))
