"""What the simulator works out once about each statement that touches memory."""

from __future__ import annotations

from ptokit import ir
from ptokit.dtypes import BOOL
from ptokit.errors import KernelError, Location
from ptokit.isa.model import Access, Kind
from ptokit.passes.scheduling.pipes import PIPES, is_atomic, pipe_of
from ptokit.passes.unissued import is_issued

# An access is known by its stamp: the time at which it was issued, with its site's number in the low bits.
TICK = 1 << 20
PIPE_NUMBERS = {pipe: number for number, pipe in enumerate(PIPES)}


def captioned(caption: str, statement: ir.Statement) -> list[tuple[str, Location]]:
    """A second source line for a KernelError."""
    return [(caption, statement.location)] if statement.location else []


class Site:
    def __init__(self, statement: ir.Statement, number: int) -> None:
        if number >= TICK:
            raise KernelError(f"the simulator takes at most {TICK} instructions; roll some loops up with range()")
        self.statement, self.number = statement, number
        self.pipe = pipe_of(statement)
        self.pipe_number = PIPE_NUMBERS[self.pipe]
        self.atomic = is_atomic(statement)
        self.read_type = statement.variable.dtype if isinstance(statement, ir.ReadElement) else BOOL

    @property
    def title(self) -> str:
        """What a message calls it."""
        if isinstance(self.statement, ir.Call):
            return self.statement.form.name
        return "a scalar write" if isinstance(self.statement, ir.WriteElement) else "a scalar read"


class CallSite(Site):
    """Its operands arrive in the form's order, followed by `tmp` if there is one."""

    def __init__(self, statement: ir.Call, number: int) -> None:
        super().__init__(statement, number)
        self.call, self.form, self.is_issued = statement, statement.form, is_issued(statement)
        operands = self.form.operands
        self.names = [operand.name for operand in operands]
        self.options = {option.name: statement.arguments[option.name] for option in self.form.options}
        self.has_scratch = statement.arguments.get("tmp") is not None
        # The position, name and access of each tile and view.
        self.buffers = [
            (at, part.name, part.access) for at, part in enumerate(operands) if part.kind is not Kind.SCALAR
        ]
        self.buffers += [(len(operands), "tmp", Access.WRITE)] * self.has_scratch
        self.scalars = [(at, part.name) for at, part in enumerate(operands) if part.kind is Kind.SCALAR]
        self.tiles = [entry for entry in self.buffers if isinstance(statement.arguments[entry[1]], ir.Tile)]
        self.replaced = [at for at, _, access in self.tiles if access is Access.WRITE]
        # The tiles' addresses when they were last checked against each other.
        self.checked_addresses: list[int] = []
