"""Write the instruction reference in docs/reference, and the type stub of ptokit.lang, from the declarations."""

import argparse
import sys
from pathlib import Path

from reference_site.site import site_files
from reference_site.stub import type_stub

from ptokit.lang.signatures import DEVICE_CALLS

ROOT = Path(__file__).resolve().parent.parent
SITE = "docs/reference"
STUB = "src/ptokit/lang/declared.pyi"
DEVICE_STUB = "src/ptokit/lang/comm.pyi"


def generated() -> dict[str, str]:
    """Each file's text, by its path from the root."""
    return {f"{SITE}/{path}": text for path, text in site_files().items()} | {
        STUB: type_stub(),
        DEVICE_STUB: type_stub(DEVICE_CALLS),
    }


def differences(root: Path, wanted: dict[str, str]) -> dict[str, str]:
    """What is wrong with each file that is not as wanted. Everything under SITE belongs to this tool."""
    present = {path.relative_to(root).as_posix() for path in (root / SITE).rglob("*") if path.is_file()}
    found = dict.fromkeys(sorted(present - set(wanted)), "left over")
    for path, text in wanted.items():
        if not (root / path).is_file():
            found[path] = "missing"
        elif (root / path).read_text("utf-8", errors="replace") != text:
            found[path] = "stale"
    return found


def main(arguments: list[str] | None = None, root: Path = ROOT) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="change nothing; fail if anything would change")
    checking = parser.parse_args(arguments).check
    wanted = generated()
    found = differences(root, wanted)
    if checking:
        for path, problem in found.items():
            print(f"{problem}: {path}")
        print("run tools/gen_reference.py to mend these" if found else f"all {len(wanted)} files are up to date")
        return 1 if found else 0
    for path in found:
        if path in wanted:
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_text(wanted[path], "utf-8", newline="\n")
        else:
            (root / path).unlink()
    print(f"{len(found)} of {len(wanted)} files changed")
    return 0


if __name__ == "__main__":
    sys.exit(main())
