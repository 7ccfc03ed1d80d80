"""The instruction set. Each instruction is declared once, in the file of its family."""

from ptokit.isa import generate, indexed, memory, movement, scan, sorting, tables
from ptokit.isa.model import Form

INSTRUCTIONS: dict[str, list[Form]] = {}
for _family in (memory, tables, movement, generate, indexed, scan, sorting):
    for _form in _family.FORMS:
        INSTRUCTIONS.setdefault(_form.name, []).append(_form)
