"""Calls that only the simulator runs. They check or account for bytes, cost no cycles, and are not exported."""

from __future__ import annotations

import dataclasses
from typing import Any

from ptokit import ir
from ptokit.isa.model import Form


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class _UnissuedForm(Form):
    pass


def unissued(form: Form, **changes: Any) -> Form:
    """The form for such a call, with any of its fields changed."""
    return _UnissuedForm(**{field.name: getattr(form, field.name) for field in dataclasses.fields(Form)} | changes)


def is_issued(call: ir.Call) -> bool:
    return not isinstance(call.form, _UnissuedForm)
