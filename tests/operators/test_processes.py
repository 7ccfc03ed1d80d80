import multiprocessing
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ptokit
import ptokit.numpy as pnp

X = np.random.default_rng(0).normal(size=(8, 100_000)).astype(np.float32)
ORDERED = np.sort(X)


@pytest.fixture(autouse=True)
def several_threads(threads):
    threads(3)


def check(k=7):
    np.testing.assert_array_equal(ptokit.topk(X, k, largest=False).values, ORDERED[:, :k])
    np.testing.assert_array_equal(ptokit.topk(ORDERED[k % 8, 99::-1], 5, largest=False).values, ORDERED[k % 8, :5])
    np.testing.assert_array_equal(pnp.quantile(X, 0.5, 1, method="lower"), ORDERED[:, 49_999])


def test_calls_from_several_threads_at_once():
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(check, range(1, 40)))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_calls_after_fork():
    check()
    child = multiprocessing.get_context("fork").Process(target=check, daemon=True)
    child.start()
    child.join(120)
    assert child.exitcode == 0


def test_calls_after_an_interrupt():
    check()
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    for delay in (0.001, 0.003, 0.01):
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT)).start()
            while True:
                ptokit.topk(X, 100)
        check()
    signal.signal(signal.SIGINT, previous)
