"""The `ptokit` command. A command imports what it needs when it runs, so that the others start quickly."""

import io
import sys
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from ptokit.cli import check, demo, export, isa, plan, profile, selection
from ptokit.cli.text import complain
from ptokit.errors import KernelError

# The base of the parser's errors, which is click's in some versions of typer and typer's own in others.
_BadCommandLine: Any = [kind for kind in typer.BadParameter.__mro__ if hasattr(kind, "format_message")][-1]

app = typer.Typer(
    help="PTO tile kernels in Python, and exact selection built on them.",
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    demo.demo,
    selection.topk,
    selection.kthvalue,
    selection.median,
    selection.nanmedian,
    selection.quantile,
    selection.sort,
    isa.isa,
    plan.plan,
    profile.profile,
    export.export,
):
    app.command()(command)
app.command(context_settings=check.SETTINGS)(check.check)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"ptokit {version('ptokit')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    pass


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. A command reports bad input by raising, and that becomes one line."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # A pipe on Windows lacks some characters of the reference.
        sys.stdout.reconfigure(errors="backslashreplace")
    given = list(sys.argv[1:] if arguments is None else arguments)
    try:
        return app(given or ["--help"], prog_name="ptokit", standalone_mode=False) or 0
    except _BadCommandLine as error:
        return _failed(error.format_message(), error.exit_code)
    except OSError as error:
        return _failed(f"{error.filename}: {error.strerror}" if error.filename else str(error), 1)
    except (ValueError, TypeError, MemoryError) as error:
        return _failed(str(error) or "out of memory", 1)
    except KernelError as error:
        print(f"ptokit: {error}", file=sys.stderr)
        return 1


def _failed(message: str, status: int) -> int:
    complain(message)
    return status
