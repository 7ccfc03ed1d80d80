"""What the simulator works out once about each statement that touches memory."""

from ptokit import ir
from ptokit.isa.model import Access, Kind


class Site:
    def __init__(self, statement: ir.Statement, number: int) -> None:
        self.statement, self.number = statement, number


class CallSite(Site):
    def __init__(self, statement: ir.Call, number: int) -> None:
        super().__init__(statement, number)
        self.form = form = statement.form
        self.names = [operand.name for operand in form.operands]
        self.options = {option.name: statement.arguments[option.name] for option in form.options}
        self.replaced = [at for at, o in enumerate(form.operands) if o.kind is Kind.TILE and o.access is Access.WRITE]
