"""Write small .pto kernels for the tests, without spelling every type twice."""

import re

import ptokit

CONSTANTS = "\n".join(f"%c{n} = arith.constant {n} : index" for n in (0, 1, 2, 3, 4, 8, 16, 32, 64, 128))


def function(name, parameters, body, kind="vector"):
    """`tadd %a, %b -> %c` in the body stands for the whole op, and `@256` for `addr = ` a constant of 256."""
    types = dict(re.findall(r"(%\w+) = .*(?::|->) (\S+<.*>|\w+)$", body + "\n" + CONSTANTS, re.MULTILINE))
    types |= dict(re.findall(r"(%\w+): (\S+?)(?:,|$)", parameters))
    addresses = "\n".join(f"%at{n} = arith.constant {n} : i64" for n in sorted(set(re.findall(r"@(\d+)", body))))

    def typed(values):
        return f"{values} : {', '.join(types.get(value, 'index') for value in values.split(', '))}"

    body = re.sub(r"@(\d+)", r"addr = %at\1", body)
    body = re.sub(
        r"^ *(t[\w.]+) (%.*) -> (%\w+)(.*)$",
        lambda op: f"pto.{op[1]} ins({typed(op[2])}) outs({typed(op[3])}){op[4]}",
        body,
        flags=re.MULTILINE,
    )
    attributes = f"attributes {{pto.kernel_kind = #pto.kernel_kind<{kind}>}}"
    return f"func.func @{name}({parameters}) {attributes} {{\n{CONSTANTS}\n{addresses}\n{body}\nreturn\n}}"


def module(*functions, target="a2a3"):
    return f'module attributes {{pto.target_arch = "{target}"}} {{\n' + "\n".join(functions) + "\n}\n"


def matrix(name, pointer, rows, cols, element="f32"):
    """The ops that make `name` a dense view."""
    return (
        f"{name}_all = pto.make_tensor_view {pointer}, shape = [%c{rows}, %c{cols}], strides = [%c{cols}, %c1] "
        f": !pto.tensor_view<?x?x{element}>\n"
        f"{name} = pto.partition_view {name}_all, offsets = [%c0, %c0], sizes = [%c{rows}, %c{cols}] "
        f": !pto.tensor_view<?x?x{element}> -> !pto.partition_tensor_view<{rows}x{cols}x{element}>"
    )


def flag(source, target):
    return "\n".join(f"pto.{verb}_flag[<PIPE_{source}>, <PIPE_{target}>, <EVENT_ID0>]" for verb in ("set", "wait"))


def loaded(directory, text, **options):
    path = directory / "kernel.pto"
    path.write_text(text, encoding="utf-8")
    return ptokit.from_file(path, **options)


def line_of(text, piece):
    (number,) = (number for number, line in enumerate(text.split("\n"), 1) if piece in line)
    return number
