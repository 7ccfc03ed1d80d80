"""Every generated file of the reference, by its path in the site."""

from ptokit.isa import INSTRUCTIONS
from ptokit.lang.signatures import CONTROLS
from ptokit.reference import overview
from ptokit.reference.diagram import svg_of
from ptokit.reference.entry import entry
from ptokit.reference.markup import document
from ptokit.reference.samples import setup_of


def site_files() -> dict[str, str]:
    files = {"index.md": document(overview.index()), "support.md": document(overview.support())}
    files["migration.md"] = document(overview.migration())
    files |= {f"{name}.md": document(entry(name)) for name in CONTROLS}
    for name, forms in INSTRUCTIONS.items():
        diagram = f"diagrams/{name}.svg"
        try:
            files[f"{name}.md"] = document(entry(name, [f"![What {name} reads and writes]({diagram})"]))
            files[diagram] = svg_of([setup_of(form) for form in forms])
        except Exception as error:
            error.add_note(f"If the default operands do not suit {name}, give it others in ptokit/reference/given.py.")
            raise
    return files
