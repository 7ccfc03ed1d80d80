"""How a launch's arguments are packed into 64-bit words."""

from ptokit import ir


def argument_words(program: ir.Program) -> list[ir.Tensor | ir.Expr]:
    """What each word holds. A scalar is one word, and a tensor is its address, its extents and then its strides."""
    words: list[ir.Tensor | ir.Expr] = []
    for parameter in program.parameters:
        words.append(parameter)
        if isinstance(parameter, ir.Tensor):
            words += [*map(parameter.extent, range(parameter.rank)), *map(parameter.stride, range(parameter.rank))]
    return words
