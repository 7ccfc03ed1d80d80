"""The names that the reference lists."""

from collections import defaultdict

from ptokit.isa import INSTRUCTIONS
from ptokit.isa.model import Form
from ptokit.isa.variants import VARIANTS
from ptokit.lang.signatures import CONTROLS, DEVICE_CALLS


def families() -> dict[str, list[str]]:
    """The names in each family, in the order that they are declared."""
    names = defaultdict(list)
    for name, forms in INSTRUCTIONS.items():
        names[forms[0].family].append(name)
    return names | {"devices": list(DEVICE_CALLS), "control": list(CONTROLS)}


def forms_of(name: str) -> list[Form]:
    """An instruction's forms, or the one that a variant shows."""
    return [VARIANTS[name].form] if name in VARIANTS else INSTRUCTIONS[name]


def is_extension(name: str) -> bool:
    return name in INSTRUCTIONS and all(form.extension for form in INSTRUCTIONS[name])
