"""Two worker processes on loopback."""

import os
import signal

import numpy as np
import pytest
from support.selection import assert_same

import ptokit
import ptokit.numpy as pnp

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")

pytestmark = pytest.mark.dependency

X = np.random.default_rng(0).lognormal(size=(3, 80_000)).round(2).astype(np.float32)
Q = [0.01, 0.25, 0.5, 0.75, 0.99]


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        cluster.get_client() as client,
    ):
        yield client


def assert_as_in_memory(client, lazy, axis):
    calls = (lambda x: ptokit.topk(x, 3, axis), lambda x: ptokit.median(x, axis), lambda x: pnp.quantile(x, Q, axis))
    best, middle, quantiles = da.compute(*(call(lazy) for call in calls), scheduler=client)
    assert_same(best, calls[0](X))
    assert_same(middle, calls[1](X))
    np.testing.assert_array_equal(quantiles, calls[2](X), strict=True)


@pytest.mark.sampled
@pytest.mark.parametrize("axis", [0, 1, None])
def test_results_are_those_in_memory(client, axis):
    assert_as_in_memory(client, da.from_array(X, (2, 30_000)), axis)


def test_persisted_and_shuffled_arrays(client):
    held = client.persist(da.from_array(X, (1, 40_000)))
    for lazy in (held, held[:, :] * 1, held.rechunk((3, 27_000), method="p2p") + 0):
        assert_as_in_memory(client, lazy, 1)


def test_masks_outlive_a_shuffle(client):
    x = np.ma.masked_greater(X[:, :3000].reshape(30, 300), 2)
    with dask.config.set({"array.rechunk.method": "p2p"}):
        lazy = ptokit.median(da.from_array(x, (10, 100), asarray=False))
    assert_same(da.compute(*lazy, scheduler=client), ptokit.median(x))


@pytest.mark.slow
def test_a_series_that_is_persisted_filtered_or_shuffled(client):
    pd, dd = pytest.importorskip("pandas"), pytest.importorskip("dask.dataframe")
    frame = pd.DataFrame({"x": X[0], "key": np.arange(X.shape[1]) % 50})
    held = client.persist(dd.from_pandas(frame, npartitions=3))
    for lazy, column in ((held.x, X[0]), (held.x[held.x > 1], X[0][X[0] > 1]), (held.shuffle("key").x, X[0])):
        np.testing.assert_array_equal(ptokit.quantile(lazy, Q).compute(scheduler=client), np.quantile(column, Q))


@pytest.mark.slow
def test_many_small_chunks(client, monkeypatch):
    monkeypatch.setattr("ptokit.ops.chunked.dask_batches.LEAST_TASKS", 3)
    lazy = da.random.default_rng(0).random(100_000, dtype="f4", chunks=9000)
    assert_same(da.compute(*ptokit.median(lazy), scheduler=client), ptokit.median(lazy.compute(scheduler="sync")))


def test_a_result_keeps_its_persisted_input_alive(client):
    held = client.persist(da.from_array(X[0] + 1, 40_000))
    distributed.wait(held)
    result = pnp.median(held)
    del held
    client.submit(int).result()
    assert result.compute() == np.median(X[0] + 1)


def test_retries_and_workers_hold_in_every_read(client, tmp_path):
    chosen = min(client.scheduler_info()["workers"])

    def load(chunk, block_id):
        """Every other attempt fails."""
        assert distributed.get_worker().address == chosen
        with open(tmp_path / str(block_id), "a") as log:
            log.write(".")
        if (tmp_path / str(block_id)).stat().st_size % 2:
            raise OSError("a passing fault")
        return chunk

    with dask.annotate(retries=1, workers=chosen):
        flaky = da.from_array(X[0], 20_000).map_blocks(load, meta=X[0, :0])
    with dask.config.set({"optimization.fuse.active": False}):
        assert_same(da.compute(*ptokit.median(flaky), scheduler=client), ptokit.median(X[0]))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["." * 6] * 4


@pytest.mark.slow
def test_a_worker_killed_part_way(client, tmp_path):
    def load(chunk, block_id):
        """The second time that one chunk is read, its worker dies."""
        if block_id == (0, 2):
            with open(tmp_path / "reads", "a") as log:
                print(os.getpid(), file=log)
            if len((tmp_path / "reads").read_text().split()) == 2:
                os.kill(os.getpid(), signal.SIGKILL)
        return chunk

    assert_as_in_memory(client, da.from_array(X, (3, 16_000)).map_blocks(load, meta=X[:0, :0]), None)
    readers = (tmp_path / "reads").read_text().split()
    assert len(readers) > 2 and readers[1] not in readers[2:]
