"""The thread pool under more cores than processors, several callers, forks and interrupts."""

import concurrent.futures
import threading

import numpy as np
import pytest
from support.processes import needs_fork, run_program

import ptokit
import ptokit.lang as pto

pytestmark = pytest.mark.portable


@pto.kernel
def pass_round(cells: pto.Tensor, rounds: int, absent: int):
    core = pto.core_id()
    if core == absent:
        return
    for _ in range(rounds):
        value = cells[(core + 1) % pto.core_count()]
        pto.SYNCALL()
        cells[core] = value
        pto.SYNCALL()


@pto.kernel
def count_in(total: pto.Tensor, failing: int):
    ones = pto.Tile(total.dtype, (1, 40))
    pto.TEXPANDS(ones, 1)
    assert pto.core_id() != failing
    pto.TSTORE(total, ones, atomic=pto.AtomicType.AtomicAdd)


def rotate(cores):
    cells = np.arange(cores)
    pass_round.run(cells, 5, -1, cores=cores)
    np.testing.assert_array_equal(cells, np.roll(np.arange(cores), -5))


@pytest.mark.parametrize("cores", [1, 2, 3, 48])
def test_barriers_with_any_number_of_cores(cores, threads):
    threads(1)
    rotate(cores)


def test_every_core_runs_once_and_atomic_adds_are_not_lost(threads):
    threads(4)
    total = np.zeros(40, np.int32)
    count_in.run(total, -1, cores=20_000)
    assert (total == 20_000).all()


def test_faults_on_one_core_stop_the_launch_and_spare_the_pool():
    with pytest.raises(ptokit.KernelError, match="without reaching this SYNCALL"):
        pass_round.run(np.arange(4), 3, 2, cores=4)
    with pytest.raises(ptokit.KernelError, match="index 3 is outside"):
        pass_round.run(np.arange(3), 3, -1, cores=4)
    with pytest.raises(ptokit.KernelError, match="assertion failed"):
        count_in.run(np.zeros(40, np.int32), 7, cores=9)
    with pytest.raises(ValueError, match="5000 are too many"):
        pass_round.run(np.arange(5000), 1, -1, cores=5000)
    rotate(4)


def test_calls_from_several_threads_at_once(threads):
    threads(3)
    x = np.random.default_rng(0).random((16, 30_000), np.float32)
    expected = np.argsort(-x, kind="stable")

    def work(k):
        for _ in range(10):
            np.testing.assert_array_equal(ptokit.topk(x, k).indices, expected[:, :k])
            rotate(2 + k % 3)

    with concurrent.futures.ThreadPoolExecutor(6) as executor:
        list(executor.map(work, range(1, 7)))


def test_the_interpreter_runs_while_a_kernel_does():
    @pto.kernel
    def wait_for_python(flags: pto.Tensor):
        flags[0] = 1
        while True:
            pto.SYNCALL()
            if flags[1]:
                break

    flags = np.zeros(2, np.int64)
    thread = threading.Thread(target=wait_for_python.run, args=(flags,), daemon=True)
    thread.start()
    while thread.is_alive() and not flags[0]:
        thread.join(0.01)
    flags[1] = 1
    thread.join(60)
    assert flags[0] and not thread.is_alive()


@pto.kernel
def hand_over(cells: pto.Tensor, wrong: pto.Tensor, rounds: int):
    mine = pto.Tile(np.int32, (1, 256))
    core = pto.core_id()
    for round_ in range(rounds):
        pto.TEXPANDS(mine, round_)
        pto.TSTORE(cells[core], mine)
        pto.SYNCALL()
        if cells[(core + 1) % pto.core_count(), 255] != round_:
            wrong[core] += 1
        pto.SYNCALL()


def test_a_pool_of_64_threads(threads):
    threads(64)
    total, wrong = np.zeros(40, np.int32), np.zeros(64, np.int32)
    for _ in range(20):
        count_in.run(total, -1, cores=500)
    hand_over.run(np.zeros((64, 256), np.int32), wrong, 20, cores=64)
    assert (total == 10_000).all() and not wrong.any()
    x = np.random.default_rng(0).random((256, 30_000), np.float32)
    np.testing.assert_array_equal(ptokit.topk(x, 3).values, np.sort(x)[:, :-4:-1])


def test_the_process_ends_while_workers_are_busy():
    program = """
        import threading, time
        import numpy as np, ptokit.lang as pto

        @pto.kernel
        def spin(turns: pto.Tensor):
            while True:
                turns[pto.core_id()] += 1

        turns = np.zeros(3, np.int64)
        threading.Thread(target=spin.run, args=(turns,), kwargs={"cores": 3}, daemon=True).start()
        while not turns.all():
            time.sleep(0.01)
        print("done")
    """
    assert run_program(program, PTOKIT_NUM_THREADS="3") == "done"


@needs_fork
def test_calls_after_a_fork_and_after_interrupts():
    program = """
        import os, signal, threading
        import numpy as np, ptokit

        x = np.random.default_rng(0).random((64, 30_000), np.float32)
        expected = np.argsort(-x, kind="stable")[:, :9]

        def is_right():
            return (ptokit.topk(x, 9).indices == expected).all()

        assert is_right()
        for _ in range(3):
            child = os.fork()
            if not child:
                os._exit(0 if is_right() and is_right() else 1)
            assert os.waitpid(child, 0)[1] == 0
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
        for delay in (0.001, 0.004, 0.02):
            try:
                threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT)).start()
                while True:
                    ptokit.topk(x, 9)
            except KeyboardInterrupt:
                print(is_right())
    """
    assert run_program(program, PTOKIT_NUM_THREADS="3").split() == ["True"] * 3
