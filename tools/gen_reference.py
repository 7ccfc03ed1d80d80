"""Write the type stub of ptokit.lang."""

from pathlib import Path

from ptokit.reference.stub import type_stub

(Path(__file__).parent.parent / "src/ptokit/lang/declared.pyi").write_text(type_stub(), encoding="utf-8")
