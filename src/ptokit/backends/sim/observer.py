"""Watch a simulated run. The simulator itself keeps no log."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ptokit import ir
from ptokit.isa.model import Access


class Span(NamedTuple):
    """An operand as it was when its instruction ran.

    `rows` × `cols` is a tile's valid region or a view's shape. For a tile, bytes `start` to `stop` of the buffer
    `buffer.loc` are its whole storage. For a view they reach from its lowest byte to its highest, counted from
    the lowest byte of its tensor, and `strides` are its steps in bytes.
    """

    name: str
    access: Access
    buffer: ir.Tile | ir.Tensor
    rows: int
    cols: int
    start: int
    stop: int
    strides: tuple[int, ...]
    is_remote: bool = False  # A view of another device's memory.


class Observer:
    """Subclass this, and pass an instance as `observer=`. Statements are those of the scheduled program.

    Each core reports in program order. A core runs until it must wait for another, and after a SYNCALL they go on
    in order of number. In a mixed program, group g has cube core 3g, and vector cores 3g + 1 and 3g + 2.
    """

    def instruction(
        self, core: int, call: ir.Call, pipe: ir.Pipe, operands: Sequence[Span], scalars: Mapping[str, Any]
    ) -> None:
        """An instruction ran. `operands` are its tiles and views, with `tmp` last, and `scalars` its other operands."""

    def element(self, core: int, statement: ir.Statement, operand: Span) -> None:
        """The scalar unit read or wrote one element of a tile or a tensor."""

    def scalar_work(self, core: int, statement: ir.Statement) -> None:
        """The scalar unit ran an Assign, SetValid or If, or started a loop or one of its rounds."""

    def place(self, core: int, statement: ir.Place, address: int) -> None:
        """A tile was put at an address."""

    def set_flag(self, core: int, statement: ir.SetFlag, flag: int) -> None:
        """A flag was set. It is always reported before the wait that takes it."""

    def wait_flag(self, core: int, statement: ir.WaitFlag, flag: int) -> None:
        """A flag was awaited. A wait on the scalar pipe also holds back every instruction issued after it."""

    def barrier(self, core: int, statement: ir.PipeBarrier) -> None:
        """One pipe, or every pipe, finished its earlier work before going on."""

    def sync_all(self, core: int, statement: ir.SyncAll) -> None:
        """The core reached a SYNCALL."""

    def met(self, cores: Sequence[int], statement: ir.SyncAll) -> None:
        """All these cores have reached a SYNCALL, and go on once all of their pipes are idle."""

    def signal(self, core: int, statement: ir.Statement, pipe: ir.Pipe, number: int) -> None:
        """The core set a flag of another's, after the pipe's earlier work. No two sets have one `number`."""

    def transfer(self, core: int, call: ir.Call, number: int, size: int) -> None:
        """The core started an asynchronous transfer of `size` bytes. Its end is awaited as the set `number`."""

    def signalled(self, core: int, statement: ir.Statement, pipe: ir.Pipe, flag: int, numbers: Sequence[int]) -> None:
        """The pipe, or with S the whole core, waited for the sets with these numbers, which were reported before."""
