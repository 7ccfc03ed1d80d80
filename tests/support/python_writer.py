"""Writes a random function of scalars that prints as it goes, in the Python that a front end most easily gets wrong.

Names are of a kind, by their first letter: `n` numbers of any type, `w` the same or a uint64, `l` lists, `i` iterators,
`c` objects with state, and `f` closures. Nothing keeps a program inside what a kernel may do.
"""

import linecache
import random

import ptokit.lang as pto

HEADING = """
class Cursor:
    def __init__(self):
        self.at = 0
    def step(self):
        self.at += 1
        return self.at
def evens(n):
    for value in range(n):
        if value % 2 == 0:
            yield value
def both(first, second):
    yield first
    if second > 1:
        return
    yield second
def grown(values, value):
    if value > 2:
        return values
    values.append(value)
    return values
"""
NUMBERS = ("0", "1", "2", "-1", "3", "True", "False", "0.5", "-0.0", "2**53 + 1", "2.0**53")


class PythonWriter:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick, self.names = self.random.choice, 0
        self.lines = ["def function(u: pto.Tensor, a: int, b: int, x: float):", " n0, n1, w0 = a, 0, 0"]
        self.block(" ", ["n0", "n1", "w0"], 3, ())
        self.lines.append(" print(n0, n1, w0)")

    def name(self, kind):
        self.names += 1
        return f"{kind}{self.names + 1}"

    def named(self, kind, names):
        """A recent name of the kind, or a new value where there is none."""
        found = [name for name in names if name[0] == kind]
        return self.pick(found[-2:]) if found else f"({self.value(kind, names)})"

    def value(self, kind, names, depth=1):
        def number():
            return self.value("n", names, depth - 1)

        def other(kind):
            return self.named(kind, names)

        if kind == "n" and depth < 0:
            return self.pick([*[name for name in names if name[0] == "n"] * 3, "a", "b", "x", self.pick(NUMBERS)])
        options = {
            "n": [
                *[lambda: self.value("n", names, -1), lambda: f"({number()} {self.pick('+-')} {number()})"] * 4,
                lambda: f"({number()} if {self.test(names, depth - 1)} else {number()})",
                lambda: f"({number()} {self.pick(['and', 'or'])} {number()})",
                lambda: f"{self.pick(['min', 'max'])}({number()}, {number()})",
                lambda: f"{self.pick(['int', 'float', 'abs', '-', 'round'])}({number()})",
                lambda: f"({self.test(names, depth - 1)})",
                lambda: f"{self.pick(['sum', 'len'])}({other('l')})" if depth > 0 else "a",
                lambda: self.pick(["next({}, 7)", "sum({})", "any({})"]).format(other("i")) if depth > 0 else "b",
                lambda: other("c") + self.pick([".at", ".step()"]),
                lambda: f"{other('f')}()" if depth > 0 else "1",
            ],
            "w": [
                lambda: "u[0]",
                number,
                lambda: f"{self.pick(['min', 'max'])}(w0, u[0])",
                lambda: f"(u[0] if {self.test(names, 0)} else w0)",
            ],
            "l": [
                lambda: f"[{number()}]",
                lambda: f"[value + {number()} for value in (1, {number()})]",
                lambda: f"grown([], {self.pick(['1', '1', '3', 'a'])})",
            ],
            "i": [
                lambda: f"iter(({number()}, 2, {number()}))",
                lambda: f"iter({other('l')})",
                lambda: f"(value + {number()} for value in (1, 2, 3))",
                lambda: f"(value for value in range(a) if value != {number()})",
                lambda: f"evens({self.pick(['a', 'b', '5'])})",
                lambda: f"both({number()}, {self.pick(['0', '2', 'b'])})",
                lambda: f"{self.pick([name for name in names if name[0] == 'g'] or ['evens'])}(2)",
                lambda: f"map(abs, {other('i')})",
            ],
            "c": [lambda: "Cursor()"],
            "f": [lambda: f"lambda: {number()}", lambda: f"[lambda: k + {number()} for k in (1, 2)][0]"],
        }
        return self.pick(options[kind])()

    def test(self, names, depth=1):
        left, right = (self.value("n", names, depth - 1) for _ in range(2))
        rare = [f"({left} > 0) is True", f"len({{{left}, 1}}) == 1", f"isinstance({left}, float)"]
        usual = [f"{left} {self.pick(['<', '<=', '==', '!='])} {right}", f"a > {self.pick('012')}", "b == 1"]
        return self.pick(rare) if self.random.random() < 0.02 else self.pick([*usual, f"w0 < {right}"])

    def block(self, indent, names, depth, inside):
        """`inside` holds "loop" and "generator" where their statements are allowed."""
        names = list(names)
        for _ in range(self.random.randint(1, 4 if depth < 3 else 7)):
            kinds = ["set"] * 4 + ["print", "new", "new", "change", "jump"] + ["yield"] * 4 * ("generator" in inside)
            kind = self.pick(kinds + ["if", "if", "for", "for", "for", "while", "def"] * (depth > 0))
            if kind in ("set", "new"):
                own = [name for name in names if name[0] in "nw" and ("generator" not in inside or name[-1] == "_")]
                name = self.pick(own) if kind == "set" and own else self.name(self.pick("nliicf"))
                self.lines.append(f"{indent}{name} = {self.value(name[0], names)}")
                names += [name] * (name not in names)
            elif kind in ("print", "yield"):
                self.lines.append(f"{indent}{kind}({self.value('n', names)})")
            elif kind == "change":
                changes = [
                    f"{self.named('l', names)}.append({self.value('n', names)})",
                    f"{self.named('c', names)}.step()",
                ]
                self.lines.append(indent + self.pick(changes))
            elif kind == "jump":
                jump = self.pick(["break", "continue"] * 2 * ("loop" in inside) + ["return"])
                self.lines += [f"{indent}if {self.test(names)}:", f"{indent} {jump}"]
            else:
                self.nest(kind, indent, names, depth - 1, inside)

    def nest(self, kind, indent, names, depth, inside):
        inner, name = indent + " ", self.name("g" if kind == "def" else "n")
        if kind == "if":
            for heading in (f"if {self.test(names)}:", "else:")[: self.pick([1, 2])]:
                self.lines.append(indent + heading)
                self.block(inner, names, depth, inside)
        elif kind == "def":  # A generator that reads the names around it, and has one of its own.
            own = f"{self.name('n')}_"
            self.lines += [f"{indent}def {name}({own}):", f"{inner}yield {own}"]
            self.block(inner, [*names, own], depth, ("generator",))
            names.append(name)
        elif kind == "while":
            self.lines += [f"{indent}k{name} = 0", f"{indent}while k{name} < b:", f"{inner}k{name} += 1"]
            self.block(inner, names, depth, (*inside, "loop"))
        else:
            items = self.named("i", names) if self.random.random() < 0.5 else self.value("i", names)
            headings = [f"{name} in range(a)", f"{name} in (1, b)", *[f"{name} in {items}"] * 3]
            self.lines.append(f"{indent}for {self.pick([*headings, f'{name}, _ in enumerate({items})'])}:")
            self.block(inner, [*names, name], depth, (*inside, "loop"))

    @property
    def text(self):
        return "\n".join(self.lines) + "\n"

    def function(self):
        return defined(self.text + HEADING, {"pto": pto})["function"]


def defined(text, namespace):
    """Run source text in a namespace, as if it were a file's."""
    file = f"<generated {hash(text)}>"
    linecache.cache[file] = (len(text), None, text.splitlines(True), file)
    namespace["__name__"] = __name__
    exec(compile(text, file, "exec"), namespace)
    return namespace
