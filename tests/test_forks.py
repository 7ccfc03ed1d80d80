"""A child works whatever another thread was doing at the fork. Each case holds that thread at its worst moment."""

import pytest
from support.processes import needs_fork, run_program

pytestmark = [pytest.mark.portable, needs_fork]

PRELUDE = """
    import os, signal, sys, threading, time
    import numpy as np, ptokit, ptokit.lang as pto

    x = np.arange(1000.0)
    reached = threading.Event()

    def linger():
        if not reached.is_set():
            reached.set()
            time.sleep(0.3)

    def select(backend="cpu"):
        assert ptokit.topk(x, 2, backend=backend).indices.tolist() == [999, 998]

    def fork_during(busy, in_child):
        threading.Thread(target=busy, daemon=True).start()
        assert reached.wait(200)
        if child := os.fork():
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
        else:
            signal.alarm(200)
            in_child()
        os._exit(0)
"""


@pytest.mark.parametrize(
    ("module", "backend"),
    [("ptokit.backends.cpu.pool", "cpu"), ("llvmlite.binding.ffi", "cpu"), ("ptokit.backends.sim.core", "sim")],
)
def test_a_fork_during_an_import_of_the_first_call(module, backend):
    program = f"""
        sys.addaudithook(lambda event, details: event == "import" and details[0] == {module!r} and linger())
        fork_during(lambda: select({backend!r}), lambda: select({backend!r}))
    """
    assert run_program(PRELUDE, program) == "0"


def test_a_fork_while_another_library_is_inside_llvm():
    program = """
        import llvmlite.binding as llvm
        llvm.ffi.register_lock_callback(linger, lambda: None)
        fork_during(llvm.get_process_triple, select)
    """
    assert run_program(PRELUDE, program) == "0"


def test_a_fork_while_code_is_being_loaded():
    program = """
        from ptokit.backends.cpu import jit
        link = jit.link
        jit.link = lambda objects: linger() or link(objects)
        fork_during(select, select)
    """
    assert run_program(PRELUDE, program) == "0"


def test_a_fork_while_a_cached_property_is_being_computed():
    program = """
        import functools
        from ptokit.lang import Kernel

        def slow(kernel):
            linger()
            return 7

        Kernel.slow = functools.cached_property(slow)
        Kernel.slow.__set_name__(Kernel, "slow")
        fork_during(lambda: pto.kernel(select).slow, lambda: pto.kernel(select).slow)
    """
    assert run_program(PRELUDE, program) == "0"


def test_a_fork_while_a_kernel_with_a_barrier_holds_the_workers():
    program = """
        @pto.kernel
        def meet(flags: pto.Tensor, rounds: int):
            for _ in range(rounds):
                pto.SYNCALL()
                flags[0] = 1

        def watch():
            threading.Thread(target=meet.run, args=(flags, 2**62), kwargs={"cores": 3}, daemon=True).start()
            while not flags[0]:
                time.sleep(0.001)
            reached.set()

        flags = np.zeros(1, np.int64)
        fork_during(watch, lambda: meet.run(flags, 5, cores=3))
    """
    assert run_program(PRELUDE, program) == "0"


def test_a_fork_does_not_wait_for_a_programs_own_endless_import(tmp_path):
    (tmp_path / "server.py").write_text("import __main__, threading\n__main__.reached.set()\nthreading.Event().wait()")
    program = f"""
        sys.path.append({str(tmp_path)!r})
        ptokit.forks._IMPORT_PATIENCE_SECONDS = 10**6
        fork_during(lambda: __import__("server"), lambda: None)
    """
    assert run_program(PRELUDE, program) == "0"
