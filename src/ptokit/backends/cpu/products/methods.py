"""The instructions that add products to a vector of sums, for each type of factor and each processor.

A *word* is as wide as a sum. It holds the factors of one term, or of the two or four that one instruction adds.
"""

from __future__ import annotations

from ptokit import ir
from ptokit.backends.cpu import arithmetic
from ptokit.backends.cpu.machine import Machine
from ptokit.backends.cpu.writer import Function, Value, constant, size_of
from ptokit.dtypes import BF16, F16, F32, F64, I8, I32, DType, is_float, lane_type
from ptokit.isa.enums import RoundMode
from ptokit.isa.numerics import formats

HEIGHTS = (2, 4, 6)  # The rows of sums that a sweep may keep in registers.
TALLEST = HEIGHTS[-1]


class Method:
    """Factors are widened to the sum's type, and multiplied one term at a time."""

    order: tuple[int, ...] = (0,)  # Which of its terms each part of a word holds.
    left_padding = 0  # The bits of a left factor that, with a right one of 0, leaves any sum as it is.
    offsets_rows = False  # A row's summary is added to each of its sums.
    flushes = False  # It is right only if the summaries, and the sums so far, rule out subnormal numbers.

    def __init__(self, dtype: DType, machine: Machine) -> None:
        self.dtype, self.machine = dtype, machine
        self.name = f"{dtype.name}.{type(self).__name__}"
        self.sum_type = (F64 if dtype == F64 else F32) if is_float(dtype) else I32
        self.sum, self.stored = arithmetic.element_of(self.sum_type), f"i{8 * dtype.itemsize}"
        self.word, self.terms = f"i{8 * self.sum_type.itemsize}", len(self.order)
        self.lanes = machine.vector_bytes // size_of(self.word)
        self.vectors = 4 if machine.vector_registers >= 32 else 2  # Across a panel.
        self.panel = self.vectors * self.lanes

    def widened(self, code: Function, stored: Value) -> Value:
        """Factors as the parts of words."""
        if self.dtype == F16 and (not self.machine.is_x86 or "f16c" in self.machine.features):
            return code.cast("fpext", code.cast("bitcast", stored, "half"), "float")
        if stored.element == self.word:
            return stored
        lane = ir.item(lane_type(self.dtype))
        return arithmetic.evaluate(code, formats.widen(lane, self.dtype).convert(self.sum_type), {lane: stored})

    def for_right(self, code: Function, words: Value) -> Value:
        return words

    def add(self, code: Function, sums: Value, left: Value, right: Value) -> Value:
        left, right = (code.cast("bitcast", words, self.sum) for words in (left, right))
        if self.sum_type == I32:
            return code.op("add", sums, code.op("mul", left, right))
        if self.sum_type == F32 and (not self.machine.is_x86 or "fma" in self.machine.features):
            return code.intrinsic("fma", left, right, sums)
        if self.dtype in (F16, F64):  # The product of two float16 values is exact.
            return code.op("fadd", sums, code.op("fmul", left, right))
        # With no instruction for it, LLVM would call the C library for each lane.
        a, b, c = (ir.variable(name, F32) for name in "abc")
        # Rounding twice does no harm if the product has no more digits than a float32.
        mode = RoundMode.CAST_RINT if self.dtype == BF16 else RoundMode.CAST_ODD
        fused = formats.rounded_sum(a.convert(F64) * b.convert(F64), c.convert(F64), mode)
        return arithmetic.evaluate(code, fused.convert(F32), {a: left, b: right, c: sums})

    def empty_summary(self) -> Value:
        """A summary is what packing must learn of some words. It is gathered in a vector, and ends as one int32."""
        return constant("i32", 0, self.lanes)

    def summarise(self, code: Function, summary: Value, words: Value) -> Value:
        return summary

    def final_summary(self, code: Function, summary: Value) -> Value:
        return constant("i32", 0)

    def _parts(self, code: Function, words: Value, element: str) -> Value:
        return code.cast("bitcast", words, element, words.lanes * size_of(self.word) // size_of(element))


class _ShortPairs(Method):
    """x86's pmaddwd, on bytes that are widened to 16 bits."""

    order = (0, 1)

    def widened(self, code: Function, stored: Value) -> Value:
        return code.cast("sext", stored, "i16")

    def add(self, code: Function, sums: Value, left: Value, right: Value) -> Value:
        name = {4: "sse2.pmadd.wd", 8: "avx2.pmadd.wd", 16: "avx512.pmaddw.d.512"}[self.lanes]
        pairs = [self._parts(code, words, "i16") for words in (left, right)]
        return code.op("add", sums, code.call(f"llvm.x86.{name}", pairs, "i32", self.lanes))


class _SignedQuads(Method):
    """ARM's sdot."""

    order = (0, 1, 2, 3)

    def widened(self, code: Function, stored: Value) -> Value:
        return stored

    def add(self, code: Function, sums: Value, left: Value, right: Value) -> Value:
        quads = [self._parts(code, words, "i8") for words in (right, left)]
        return code.call("llvm.aarch64.neon.sdot.v4i32.v16i8", [sums, *quads], "i32", self.lanes)


class _OffsetQuads(_SignedQuads):
    """VNNI's vpdpbusd, which takes one factor as unsigned.

    The right one is raised by 128, so each sum is lowered by 128 times the total of its row of the left one.
    """

    offsets_rows = True
    _SIGNS = -0x7F7F7F80  # 0x80 in each byte.

    def for_right(self, code: Function, words: Value) -> Value:
        return code.op("xor", words, self._SIGNS)

    def add(self, code: Function, sums: Value, left: Value, right: Value) -> Value:
        # LLVM 20 takes words here. Later versions take bytes, but still read the older form.
        return code.call(f"llvm.x86.avx512.vpdpbusd.{32 * self.lanes}", [sums, right, left], "i32", self.lanes)

    def summarise(self, code: Function, summary: Value, words: Value) -> Value:
        return self.add(code, summary, words, constant("i32", self._SIGNS, self.lanes))

    def final_summary(self, code: Function, summary: Value) -> Value:
        return code.op("mul", code.reduce("add", summary), -1)


class BfloatPairs(Method):
    """AVX512-BF16's vdpbf16ps: two fused multiply-adds, the upper halves first, that take subnormal numbers as 0.

    A summary is at most the exponent field of the least factor that is not 0. If every product and every sum so far
    is a multiple of the least normal number, so is every later sum, and nothing is flushed.
    """

    order = (1, 0)
    left_padding = -0x8000  # -0, since adding +0 would change a sum of -0.
    flushes = True
    _BFLOAT, _FLOAT = formats.FORMATS[BF16], formats.FORMATS[F32]

    def widened(self, code: Function, stored: Value) -> Value:
        return stored

    def add(self, code: Function, sums: Value, left: Value, right: Value) -> Value:
        pairs = [code.cast("bitcast", words, "bfloat", 2 * self.lanes) for words in (left, right)]
        return code.call(f"llvm.x86.avx512bf16.dpbf16ps.{32 * self.lanes}", [sums, *pairs], "float", self.lanes)

    def empty_summary(self) -> Value:
        return constant("i16", -1, 2 * self.lanes)

    def summarise(self, code: Function, summary: Value, words: Value) -> Value:
        return code.intrinsic("umin", summary, rank(code, self._parts(code, words, "i16")))

    def final_summary(self, code: Function, summary: Value) -> Value:
        return code.cast("zext", code.op("lshr", code.reduce("umin", summary), self._BFLOAT.fraction + 1), "i32")

    def has_fine_products(self, code: Function, left: Value, right: Value) -> Value:
        """From two summaries: whether a factor may be subnormal, or a product have a digit below the normal range."""
        least = 2 * (self._BFLOAT.bias + self._BFLOAT.fraction) + 1 - self._FLOAT.bias
        subnormal = code.op("icmp eq", code.intrinsic("umin", left, right), 0)
        return code.op("or", subnormal, code.op("icmp ult", code.op("add", left, right), least))

    def has_fine_sums(self, code: Function, least: Value) -> Value:
        """From the least `rank` of some sums: whether one may have a digit below the normal range."""
        digits = self._FLOAT.fraction + 1
        return code.op("icmp ult", least, digits << digits)


class UnflushedPairs(Method):
    """What `BfloatPairs` falls back on: the same words, and an ordinary fused multiply-add for each half."""

    order = BfloatPairs.order

    def add(self, code: Function, sums: Value, left: Value, right: Value) -> Value:
        for opcode, operand in (("and", -1 << 16), ("shl", 16)):
            sums = super().add(code, sums, code.op(opcode, left, operand), code.op(opcode, right, operand))
        return sums


def rank(code: Function, bits: Value) -> Value:
    """An unsigned integer that rises with a float's magnitude, except that zero is last."""
    return code.op("sub", code.op("shl", bits, 1), 1)


def choose(dtype: DType, machine: Machine) -> Method:
    features = machine.features
    if dtype == BF16 and "avx512bf16" in features and machine.vector_bytes == 64:
        return BfloatPairs(dtype, machine)
    if dtype != I8:
        return Method(dtype, machine)
    if not machine.is_x86:
        has_sdot = "dotprod" in features or machine.system == "macos"  # All of Apple's have it, and list no features.
        return (_SignedQuads if has_sdot and machine.vector_bytes == 16 else Method)(dtype, machine)
    if ("avx512vnni" if machine.vector_bytes == 64 else "avxvnni") in features:
        return _OffsetQuads(dtype, machine)
    needed = {16: "sse3", 32: "avx2", 64: "avx512bw"}[machine.vector_bytes]
    return (_ShortPairs if needed in features else Method)(dtype, machine)
