"""How much a kernel may unroll. Past these limits, compiling would seem to hang."""

from ptokit.errors import Fault

MOST_STATEMENTS = 50_000  # Of Python that is translated, and of the IR that it gives.
MOST_STEPS = 250_000  # Of all of a kernel's iterators and comprehensions together.
MOST_ELEMENTS = 1 << 22  # Of one tuple, list or other sequence.
MOST_BITS = 1 << 22  # Of one integer.
_MEND = "write a run-time loop, `for i in range(...)`, and pass a long table as a tensor"


def require_short(elements: int) -> None:
    if elements > MOST_ELEMENTS:
        raise Fault(f"this sequence would have over {MOST_ELEMENTS:,} elements, the limit when compiling; {_MEND}")


class Budget:
    """What one translation has spent."""

    def __init__(self) -> None:
        self.translated = self.emitted = self.steps = 0
        self.is_spent = False

    def spend(self, statements: int = 0, steps: int = 0) -> None:
        self.translated += statements
        self.steps += steps
        self.require_room()

    def require_room(self, statements: int = 0, steps: int = 0) -> None:
        if self.translated + statements > MOST_STATEMENTS or self.emitted > MOST_STATEMENTS:
            self.is_spent = True
            raise Fault(f"this kernel unrolls to over {MOST_STATEMENTS:,} statements, which is the limit; {_MEND}")
        if self.steps + steps > MOST_STEPS:
            self.is_spent = True
            raise Fault(f"this kernel unrolls iterators for over {MOST_STEPS:,} steps, which is the limit; {_MEND}")
