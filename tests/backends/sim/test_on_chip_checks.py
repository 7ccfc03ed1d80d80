"""Races, flags and definedness within one core."""

import numpy as np
import pytest
from support.manual import MTE2, MTE3, TILE, A, S, V, order, simulate, tile_at

import ptokit.lang as pto
from ptokit import KernelError

manual = pto.kernel(manual=True)


@manual
def stream(out: pto.Tensor, a: pto.Tensor, missing: pto.Const):
    x, y = tile_at(0, shape=(4, 64)), tile_at(TILE, shape=(4, 64))
    for row in range(0, 16, 4):
        pto.TLOAD(x, a[row : row + 4])
        for pair in ((MTE2, V), (MTE3, V)):
            if pair != missing:
                order(*pair)
        pto.TADDS(y, x, 1)
        for pair in ((V, MTE2), (V, MTE3)):
            if pair != missing:
                order(*pair)
        pto.TSTORE(out[row : row + 4], y)


@pytest.mark.parametrize("target", [None, "a5", "a2a3"])
@pytest.mark.parametrize(
    "missing, kind",
    [
        ((MTE2, V), "read-after-write"),
        ((V, MTE3), "read-after-write"),
        ((V, MTE2), "write-after-read"),
        ((MTE3, V), "write-after-read"),
    ],
)
def test_the_mend_names_the_missing_flag(missing, kind, target):
    mend = rf"set_flag\(pto.Pipe.{missing[0].name}, pto.Pipe.{missing[1].name},"
    with pytest.raises(KernelError, match=f"{kind} race.*{mend}"):
        simulate(stream, missing, target=target)
    assert (simulate(stream, None, target=target) == A + 1).all()


def test_without_checks_a_racy_kernel_runs_in_program_order():
    assert (simulate(stream, (MTE2, V), checks=False) == A + 1).all()


@manual
def two_writes(out: pto.Tensor, a: pto.Tensor, second_address: int):
    x, y = tile_at(0), tile_at(second_address)
    pto.TLOAD(x, a)
    pto.TEXPANDS(y, 0)


def test_races_follow_bytes_and_not_names():
    with pytest.raises(KernelError, match="write-after-write race on bytes 4064 to 4096 of the Vec buffer"):
        simulate(two_writes, TILE - 32)
    simulate(two_writes, TILE)


@manual
def beside_a_load(out: pto.Tensor, a: pto.Tensor, col: int, layout: pto.Const):
    x = pto.Tile(a.dtype, (16, 64), layout=layout)
    pto.TASSIGN(x, 0)
    x.set_valid(16, 32)
    pto.TLOAD(x, a[:, :32])
    x.set_valid(16, 64)
    for row in range(16):
        for rest in range(col, 64):
            x[row, rest] = a[row, rest]
    pto.pipe_barrier(pto.Pipe.ALL)
    pto.TSTORE(out, x)


@pytest.mark.parametrize("layout, start", [(pto.BLayout.RowMajor, 31 * 4), (pto.BLayout.ColMajor, 31 * 16 * 4)])
def test_pipes_may_share_a_tile_but_not_an_element(layout, start):
    assert (simulate(beside_a_load, 32, layout) == A).all()
    with pytest.raises(KernelError, match=f"write-after-write race on bytes {start} to {start + 4} "):
        simulate(beside_a_load, 31, layout)
    with pytest.raises(KernelError, match=r"x\[0, 32\] on, which are undefined"):
        simulate(beside_a_load, 33, layout)


def test_a_flag_covers_only_what_was_issued_before_it_was_set():
    @manual
    def late(out: pto.Tensor, a: pto.Tensor):
        x = tile_at(0)
        pto.set_flag(MTE2, MTE3, 0)
        pto.TLOAD(x, a)
        pto.wait_flag(MTE2, MTE3, 0)
        pto.TSTORE(out, x)

    with pytest.raises(KernelError, match="read-after-write"):
        simulate(late)


@pytest.mark.parametrize("chain", [((MTE2, V), (V, MTE3)), ((MTE2, S),)], ids=["through V", "by holding up issue"])
def test_order_is_transitive(chain):
    @manual
    def relay(out: pto.Tensor, a: pto.Tensor):
        x = tile_at(0)
        pto.TLOAD(x, a)
        for pair in chain:
            order(*pair)
        pto.TSTORE(out, x)

    assert (simulate(relay) == A).all()


def test_vector_instructions_keep_their_order_except_on_a2a3():
    @manual
    def chain(out: pto.Tensor, a: pto.Tensor):
        x = tile_at(0)
        pto.TEXPANDS(x, 1)
        pto.TSTORE(out, x, wait=pto.TADD(x, x, x))

    assert (simulate(chain) == 2).all() and (simulate(chain, target="a5") == 2).all()
    with pytest.raises(KernelError, match="pipe_barrier"):
        simulate(chain, target="a2a3")


@manual
def flags(out: pto.Tensor, a: pto.Tensor, flag: int, waits: int, target_pipe: pto.Const = V):
    pto.set_flag(MTE2, target_pipe, flag)
    for _ in range(waits):
        pto.wait_flag(MTE2, target_pipe, flag)


@pytest.mark.parametrize(
    "arguments, message",
    [
        ((8, 1), "event id 8 is out of range"),
        ((-1, 1), "event id -1 is out of range"),
        ((7, 0), "flag 7 from MTE2 to V is left set"),
        ((7, 2), "deadlock: V waits for flag 7"),
        ((0, 1, MTE2), "two different pipes"),
        ((0, 1, pto.Pipe.ALL), "two different pipes"),
    ],
)
def test_misused_flags(arguments, message):
    with pytest.raises(KernelError, match=message) as caught:
        simulate(flags, *arguments)
    assert "_flag" in caught.value.location.text


@pytest.mark.parametrize("address, message", [(-32, "negative"), (1 << 40, "past the end"), (8, "misaligned")])
def test_bad_addresses_without_a_target(address, message):
    with pytest.raises(KernelError, match=message):
        simulate(two_writes, address)


def test_a_buffer_keeps_its_contents_when_it_grows():
    @manual
    def far(out: pto.Tensor, a: pto.Tensor, address: int):
        x = tile_at(0)
        loaded = pto.TLOAD(x, a)
        y = tile_at(address)
        pto.TSTORE(out, y, wait=pto.TMOV(y, x, wait=loaded))

    assert (simulate(far, 1 << 22) == A).all()


def test_a_tile_needs_an_address():
    @manual
    def unplaced(out: pto.Tensor, a: pto.Tensor):
        x = pto.Tile(a.dtype, (16, 64))
        pto.TLOAD(x, a)

    with pytest.raises(KernelError, match=r"x has no address.*TASSIGN"):
        simulate(unplaced)


@manual
def shifted(out: pto.Tensor, a: pto.Tensor, address: int):
    x, y = tile_at(0), tile_at(address)
    pto.TSTORE(out, y, wait=pto.TADDS(y, x, 1, wait=pto.TLOAD(x, a)))


def test_operands_coincide_or_lie_apart():
    assert (simulate(shifted, 0) == A + 1).all() and (simulate(shifted, TILE) == A + 1).all()
    with pytest.raises(KernelError, match=r"live tiles overlap.*bytes 32 to 4096"):
        simulate(shifted, 32)


def test_an_unwritten_tile_is_a_view_of_the_bytes_beneath_it():
    @manual
    def negate(out: pto.Tensor, a: pto.Tensor):
        x, lower_bits = tile_at(0), tile_at(TILE // 2, np.uint32, (8, 64))
        flipped = pto.TXORS(lower_bits, lower_bits, 1 << 31, wait=pto.TLOAD(x, a))
        pto.TSTORE(out, x, wait=flipped)

    assert (simulate(negate) == np.vstack([A[:8], -A[8:]])).all()


def test_a_tile_that_moves_finds_its_data_again():
    @manual
    def prefetch(out: pto.Tensor, a: pto.Tensor):
        x = pto.Tile(a.dtype, (8, 64))
        for half in range(2):
            pto.TASSIGN(x, half * TILE)
            pto.TLOAD(x, a[8 * half : 8 * half + 8])
        order(MTE2, MTE3)
        for half in range(2):
            pto.TASSIGN(x, half * TILE)
            pto.TSTORE(out[8 * half : 8 * half + 8], x)

    assert (simulate(prefetch) == A).all()


def test_scratch_is_written_and_left_undefined():
    @manual
    def reuse(out: pto.Tensor, a: pto.Tensor, address: int):
        x, tmp, y = tile_at(0), tile_at(address, np.int16), tile_at(TILE, np.int16)
        loaded = pto.TLOAD(x, a)
        pto.TEXPANDS(y, 1)
        pto.TSTORE(out, x, wait=(loaded, pto.TXOR(y, y, y, tmp=tmp, wait=loaded)))

    assert (simulate(reuse, 2 * TILE) == A).all()
    for address, message in ((0, "live tiles overlap.*tile tmp"), (TILE, "cannot work in place")):
        with pytest.raises(KernelError, match=message):
            simulate(reuse, address)


@pytest.mark.parametrize("target", [None, "a5"])
def test_a_declaration_undefines_a_tile(target):
    @pto.kernel
    def stale(out: pto.Tensor, a: pto.Tensor):
        for round_number in range(2):
            x = pto.Tile(a.dtype, (16, 64))
            if round_number == 0:
                pto.TLOAD(x, a)
            pto.TSTORE(out, x)

    with pytest.raises(KernelError, match="never written; load or fill x first"):
        simulate(stale, target=target)


def test_a_scatter_may_discard_into_an_element_that_nothing_reads():
    @pto.kernel
    def first_four(out: pto.Tensor, a: pto.Tensor, kept: int):
        x, where, y = pto.Tile(a.dtype, (1, 64)), pto.Tile(np.int32, (1, 64)), pto.Tile(a.dtype, (1, 64))
        pto.TLOAD(x, a[0])
        pto.TCI(where, 0)
        pto.TMINS(where, where, 4)
        pto.TSCATTER(y, x, where)
        y.set_valid(1, kept)
        pto.TSTORE(out[0, :kept], y)

    assert simulate(first_four, 4)[0, :5].tolist() == [1, 2, 3, 4, 0]
    with pytest.raises(KernelError, match=r"duplicate scatter targets.*y\[0, 4\]"):
        simulate(first_four, 5)
