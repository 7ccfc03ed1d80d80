"""A running kernel is stopped by Ctrl-C and by another core's fault, and lets signals' handlers run."""

import numpy as np
import pytest
from support.processes import needs_fork, run_program

import ptokit.lang as pto

pytestmark = pytest.mark.portable

ENDLESS = """
    import _thread, os, signal, threading, time
    import numpy as np, ptokit, ptokit.lang as pto

    @pto.kernel
    def spin(started: pto.Tensor, rounds: int, first_busy_core: int):
        started[0] = 1
        value = 1
        while rounds and pto.core_id() >= first_busy_core:
            value = value * 3 & 0xFFFF
        started[1] = value

    @pto.kernel
    def count(started: pto.Tensor, rounds: int, _: int):
        started[0] = 1
        for index in range(rounds):
            started[1] = index

    @pto.kernel
    def meet(started: pto.Tensor, rounds: int, first_waiting_core: int):
        started[0] = 1
        for index in range(rounds):
            if pto.core_id() >= first_waiting_core:
                pto.SYNCALL()

    @pto.kernel
    def large_steps(started: pto.Tensor, rounds: int, _: int):
        started[0] = 1
        tile = pto.Tile(np.int32, (1, 1 << 22))
        pto.TEXPANDS(tile, 1)
        for index in range(rounds):
            pto.TADD(tile, tile, tile)
            started[1] = tile[0, index & 0xFFFF]

    def once_started(action):
        started = np.zeros(2, np.int64)

        def watch():
            while not started[0]:
                time.sleep(0.001)
            action()

        threading.Thread(target=watch).start()
        return started

    def still_works():
        total = np.zeros(2, np.int64)
        meet.run(total, 3, 0, cores=3)
        count.run(total, 10_000, 0, cores=3)
        return total[1] == 9_999
"""


def test_ctrl_c_stops_kernels_that_would_never_end():
    cases = """
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
        ptokit.set_num_threads(3)
        for kernel, rounds, option, cores in [
            (spin, 1, 0, 1),
            (spin, 1, 0, 8),
            (spin, 1, 1, 2),  # The caller has run its own core, and waits for a worker.
            (count, 2**62, 0, 1),
            (large_steps, 2**62, 0, 2),
            (meet, 2**62, 0, 4),
            (meet, 2**62, 1, 3),  # The others wait at a barrier for core 0.
        ]:
            try:
                kernel.run(once_started(_thread.interrupt_main), rounds, option, cores=cores)
            except KeyboardInterrupt:
                print(still_works())
    """
    assert run_program(ENDLESS, cases).split() == ["True"] * 7


def test_a_launch_of_many_cores_without_loops_is_stopped_before_its_end():
    program = """
        @pto.kernel
        def short(started: pto.Tensor, done: pto.Tensor, x: pto.Tensor):
            started[0] = 1
            tile = pto.Tile(np.float32, (1, 1 << 20))
            pto.TLOAD(tile, x)
            pto.TEXP(tile, tile)
            done[pto.core_id()] = tile[0, pto.core_id()]

        signal.signal(signal.SIGINT, signal.default_int_handler)
        done = np.zeros(65_536, np.float32)
        try:
            short.run(once_started(_thread.interrupt_main), done, np.zeros(1 << 20, np.float32), cores=done.size)
        except KeyboardInterrupt:
            print(done.any(), done.all())
    """
    assert run_program(ENDLESS, program, PTOKIT_NUM_THREADS="2") == "True False"


def test_a_handler_may_run_kernels_in_the_middle_of_one_and_its_exception_comes_out():
    program = """
        def handle(*_):
            raise TimeoutError(still_works())

        signal.signal(signal.SIGINT, handle)
        try:
            meet.run(once_started(_thread.interrupt_main), 2**62, 0, cores=3)
        except TimeoutError as error:
            print(error)
    """
    assert run_program(ENDLESS, program) == "True"


def test_a_handler_that_returns_lets_the_kernel_go_on():
    program = """
        @pto.kernel
        def wait_for_handler(flags: pto.Tensor):
            flags[0] = 1
            while not flags[1]:
                pto.SYNCALL()
            flags[0] = 7

        signal.signal(signal.SIGINT, lambda *_: flags.fill(1))
        flags = once_started(_thread.interrupt_main)
        wait_for_handler.run(flags)
        print(flags[0])
    """
    assert run_program(ENDLESS, program) == "7"


@needs_fork
def test_the_child_of_a_handler_does_not_wait_for_its_parents_workers():
    program = """
        def handle(*_):
            if child := os.fork():
                raise SystemExit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))

        signal.signal(signal.SIGINT, handle)
        try:
            meet.run(once_started(_thread.interrupt_main), 2**62, 0, cores=3)
        except RuntimeError as error:
            print("forked" in str(error), still_works(), flush=True)
            os._exit(0)
    """
    assert run_program(ENDLESS, program) == "True True"


def test_a_fault_on_one_core_stops_another_that_would_never_end():
    program = """
        @pto.kernel
        def fail_or_spin(out: pto.Tensor):
            pto.SYNCALL()
            assert pto.core_id() != 1, "core 1 gave up"
            while True:
                out[0] += 1

        try:
            fail_or_spin.run(np.zeros(1, np.int64), cores=3)
        except ptokit.KernelError as error:
            print(error)
    """
    assert "core 1 gave up" in run_program(ENDLESS, program)


@pto.kernel
def visit(out: pto.Tensor, start: int, stop: int, step: int):
    visits, last = 0, 0
    for index in range(start, stop, step):
        visits, last = visits + 1, index
    out[0], out[1] = visits, last


@pytest.mark.parametrize("step", [1, -1, 7, -(2**40), 2**49])
def test_a_loop_that_pauses_to_poll_misses_no_iteration(step):
    for visits in (1, 4095, 4096, 4097, 8191, 8192, 8193, 12_289):
        for stop in (2**63 - 1 if step > 0 else -(2**63), 5):
            start, out = stop - step * (visits - 1) - (1 if step > 0 else -1), np.zeros(2, np.int64)
            visit.run(out, start, stop, step)
            assert out.tolist() == [len(range(start, stop, step)), range(start, stop, step)[-1]]
