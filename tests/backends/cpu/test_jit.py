"""Loading and freeing native code. LLVM aborts when it fails, so each test has its own process."""

import pytest
from support.processes import needs_linux, run_program

SPLIT_ADDRESS_SPACE = """
import ctypes, mmap
import numpy as np
import ptokit
from ptokit.backends import device

def address(mapping):
    return ctypes.addressof(ctypes.c_char.from_buffer(mapping))

x, held = np.arange(20_000, dtype=np.float32), []
ptokit.topk(x, 2)
for pages in (1, 2, 4, 8, 12, 16, 24):
    hole, wall = mmap.mmap(-1, pages * mmap.PAGESIZE), mmap.mmap(-1, 3 << 30, prot=0)
    top = address(hole)
    while top > address(hole) - (3 << 30):  # Fill every other gap on this side of the wall.
        held.append(mmap.mmap(-1, mmap.PAGESIZE))
        top = address(held[-1])
    held += [wall, *device._loaded.values()]
    device._loaded.clear()
    hole.close()
    print(*ptokit.topk(x, 2).indices)
"""


@needs_linux
def test_code_is_loaded_on_either_side_of_a_huge_array():
    assert run_program(SPLIT_ADDRESS_SPACE).splitlines() == ["19999 19998"] * 7


LINK_FOR_MACOS = """
    import re
    import numpy as np, ptokit.lang as pto
    from ptokit.backends.cpu import codegen, jit, pool, routines
    from ptokit.backends.cpu.machine import describe_machine
    from ptokit.backends.cpu.runtime import launcher

    @pto.kernel
    def sort_rows(x: pto.Tensor, total: pto.Tensor):
        for row in range(x.shape[0]):
            tile = pto.Tile(np.int32, (1, 300))
            pto.TLOAD(tile, x[row])
            pto.TROWSORT(tile, tile)
            pto.SYNCALL()
            pto.TSTORE(total, tile, atomic=pto.AtomicType.AtomicAdd)

    mac = describe_machine(triple, cpu, frozenset())
    kernel = codegen.generate(sort_rows.bind(np.zeros((2, 300), np.int32), np.zeros(300, np.int32))[0], mac)
    texts = [kernel.text, *(routines.generate(name, mac) for name in kernel.routines)]
    outside = re.findall(r"declare .* @(\\w+)\\(", kernel.text + launcher.module_text(mac))
    for name in (*outside, "memcpy", "memset", "bzero", "__chkstk_darwin"):
        jit.provide(f"_{name}", 1 << 20)  # Terabytes from any code. Mach-O puts an underscore before each name.
    objects = [jit.object_code(text, mac) for text in texts]
    linked = jit.link(objects, mac)("kernel"), jit.link([pool.runtime_code(mac)], mac)("launch")
    print(objects[0][:4].hex(), all(linked))
"""


@needs_linux
@pytest.mark.dependency
@pytest.mark.parametrize("machine", [("arm64-apple-darwin23.0.0", "apple-m1"), ("x86_64-apple-darwin23.0.0", "core2")])
def test_code_for_macos_links_with_the_systems_symbols_far_away(machine):
    assert run_program(f"triple, cpu = {machine}", LINK_FOR_MACOS) == "cffaedfe True"


@needs_linux
@pytest.mark.dependency
def test_a_new_constant_or_global_at_each_call_keeps_no_more_code(tmp_path):
    program = """
        import ctypes, gc
        import numpy as np, ptokit.lang as pto

        pto.kernel.__globals__["MOST_VARIANTS"] = 4

        @pto.kernel
        def add(out: pto.Tensor, constant: pto.Const):
            out[0] = constant + offset

        def held_after(calls):
            global offset
            out = np.zeros(1, np.int64)
            for number in calls:
                offset = number // 2
                add.run(out, number % 2 * number)
                assert out[0] == number % 2 * number + offset
            gc.collect()
            ctypes.CDLL(None).malloc_trim(0)
            with open("/proc/self/maps") as maps, open("/proc/self/statm") as pages:
                return np.array([sum(" r-x" in line for line in maps), 4 * int(pages.read().split()[1])])

        before = held_after(range(20))
        print(*held_after(range(20, 80)) - before)
    """
    mappings, kibibytes = map(int, run_program(program, PTOKIT_CACHE_DIR=str(tmp_path)).split())
    assert mappings <= 2 and kibibytes < 60 * 25  # A kernel that is kept takes a mapping and over 60 KiB.


@pytest.mark.slow
@needs_linux
def test_running_out_of_memory_at_any_stage_is_a_memory_error(tmp_path):
    program = """
        import resource
        import numpy as np, ptokit

        def within(mebibytes, call):
            with open("/proc/self/statm") as pages:
                used = int(pages.read().split()[0]) * resource.getpagesize()
            soft, hard = resource.getrlimit(resource.RLIMIT_AS)
            resource.setrlimit(resource.RLIMIT_AS, (used + int(mebibytes * 2**20), hard))
            try:
                return call()
            except MemoryError:
                return None
            finally:
                resource.setrlimit(resource.RLIMIT_AS, (soft, hard))

        x = np.random.default_rng(0).random((4, 50_000), np.float32)
        # Loading LLVM fails first, then compiling, then linking or a thread's tiles.
        for mebibytes in (20, 60, 400, 0, 3, 5, 8, 12, 20, 40, 400):
            result = within(mebibytes, lambda: ptokit.sort(x))
            assert result is None or (result.values == np.sort(x)).all()
            print(result is not None)
    """
    succeeded = run_program(program, PTOKIT_CACHE_DIR=str(tmp_path), PTOKIT_NUM_THREADS="4").split()
    assert (succeeded[0], succeeded[-1]) == ("False", "True")
