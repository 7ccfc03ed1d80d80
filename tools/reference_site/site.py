"""Every generated file of the reference, by its path in the site."""

from collections.abc import Iterable

from ptokit.isa import INSTRUCTIONS
from ptokit.isa.variants import VARIANTS
from ptokit.lang.signatures import CONTROLS, DEVICE_CALLS
from ptokit.reference.entry import entry
from ptokit.reference.listing import forms_of
from ptokit.reference.samples import setup_of
from reference_site import overview
from reference_site.device_diagram import device_svg
from reference_site.diagram import svg_of

_GENERATED = "<!-- Written by tools/gen_reference.py. Edit the declarations, not this file. -->"


def document(blocks: Iterable[str]) -> str:
    return "\n\n".join([*blocks, _GENERATED]) + "\n"


def site_files() -> dict[str, str]:
    files = {"index.md": document(overview.index()), "support.md": document(overview.support())}
    files["migration.md"] = document(overview.migration())
    files |= {f"{name}.md": document(entry(name)) for name in CONTROLS}
    for name in (*INSTRUCTIONS, *VARIANTS, *DEVICE_CALLS):
        diagram = f"diagrams/{name}.svg"
        try:
            files[f"{name}.md"] = document(entry(name, [f"![What {name} reads and writes]({diagram})"]))
            files[diagram] = (
                device_svg(name) if name in DEVICE_CALLS else svg_of([setup_of(form) for form in forms_of(name)])
            )
        except Exception as error:
            error.add_note(
                f"If the default operands do not suit {name}, give it others as `example=` in its declaration."
            )
            raise
    return files
