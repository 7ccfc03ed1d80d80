"""`ptokit check`: run a kernel's file in the simulator, and report its faults."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from ptokit.cli.text import printable
from ptokit.errors import KernelError

FAULTY, UNCHECKED = 1, 2
# So that a negative number is an argument, and not an unknown option.
SETTINGS = {"ignore_unknown_options": True}


def check(
    file: Annotated[Path, typer.Argument(help="A PTO C++ or .pto file. Checking a C++ file runs its code.")],
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            help="For each parameter: a .npy file, a type and shape such as f16\\[64,128] for seeded random data, or a "
            "number. 0 is a null pointer.",
            show_default=False,
        ),
    ] = None,
    entry: Annotated[str | None, typer.Option(help="The kernel or its launcher, if the file has several.")] = None,
    target: Annotated[str | None, typer.Option(help="a2a3 or a5. A .pto file may name its own.")] = None,
    cores: Annotated[int, typer.Option(help="How many cores to launch, or groups for a mixed kernel.")] = 1,
    devices: Annotated[int | None, typer.Option(help="How many devices. Axis 0 of each array counts them.")] = None,
    include: Annotated[list[Path] | None, typer.Option("-I", "--include", help="A directory of headers.")] = None,
    define: Annotated[list[str] | None, typer.Option("-D", "--define", help="A macro, as NAME or NAME=VALUE.")] = None,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="A directory for arrays.npz, trace.json and profile.html.")
    ] = None,
    kind: Annotated[
        str | None, typer.Option(help="For C++: vector, cube or mixed. The default follows from the code.")
    ] = None,
    step_limit: Annotated[int | None, typer.Option(help="The steps after which a kernel counts as endless.")] = None,
) -> None:
    """Check a kernel for races, deadlocks and misused memory. Exits with 0 if clean, 1 on a fault, 2 if unchecked."""
    from ptokit.cli import check_files
    from ptokit.readers import from_file
    from ptokit.readers.pto.kernel import TextKernel

    options: dict[str, Any] = {
        name: value
        for name, value in (("kind", kind), ("step_limit", step_limit), ("devices", devices))
        if value is not None
    }
    try:
        macros = {
            name: value if equals else None for name, equals, value in (text.partition("=") for text in define or ())
        }
        kernel = from_file(file, entry=entry, include=include or (), define=macros)
        values = [check_files.value_of(text, seed) for seed, text in enumerate(arguments or ())]
        if output is not None:
            check_files.check_output(output)
            report = kernel.profile(*values, target=target, cores=cores, **options)
        kernel.run(*values, backend="sim", target=target, cores=cores, **options)
        written = []
        if output is not None:
            names = kernel.parameter_names(target, **({"kind": kind} if kind else {}))
            written = [*report.save(output), check_files.save_arrays(output, dict(zip(names, values, strict=True)))]
    except KernelError as error:
        raise _failed(str(error), FAULTY) from None
    except OSError as error:
        raise _failed(f"{error.filename}: {error.strerror}" if error.filename else str(error), UNCHECKED) from None
    except (ValueError, TypeError, MemoryError) as error:
        raise _failed(str(error) or "out of memory", UNCHECKED) from None
    except Exception as error:  # Python's own status for an uncaught error would read as a fault in the kernel.
        raise _failed(f"ptokit itself failed, so nothing is known of the kernel: {error!r}", UNCHECKED) from None
    print(f"{printable(str(file))}: no fault with these arguments")
    if isinstance(kernel, TextKernel) and not kernel.has_flags:
        print("It has no flags, so ptokit inserted its own. To check the assembler's, check its output.")
    if written:
        print(f"\n{report}\n\nwrote {', '.join(printable(str(path)) for path in written)}")


def _failed(message: str, status: int) -> typer.Exit:
    lines = (printable(line.expandtabs()) for line in message.split("\n"))
    print("ptokit: " + "\n".join(lines), file=sys.stderr)
    return typer.Exit(status)
