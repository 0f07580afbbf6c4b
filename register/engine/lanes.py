"""SIMD arithmetic for Numba kernels, with one row of a reduction in each lane.

LLVM's loop vectoriser gives up silently on small changes to a formula, and leaves a scalar tail
that dominates on a few hundred columns. Explicit vectors always vectorise, keep every sum in a
register, and add each row's columns in the same order however the rows are shared among threads.
LLVM splits the vectors to fit whatever the processor has.
"""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

LANES = 16
FUSE = ("contract",)  # allow fused multiply-adds, but keep infinities and the order of sums


class Lanes:
    """A short vector for each of `LANES` rows: one SIMD value for each component."""

    def __init__(self, op: "SimdAlgebra", parts: Sequence[ir.Value]) -> None:
        self.op, self.parts = op, list(parts)

    def __getitem__(self, index: int | slice) -> "Lanes":
        return Lanes(
            self.op, self.parts[index] if isinstance(index, slice) else [self.parts[index]]
        )

    def __iter__(self) -> Iterator["Lanes"]:
        return (self[k] for k in range(len(self.parts)))

    def _combine(self, instruction: Callable[..., ir.Value], other: "Lanes | float") -> "Lanes":
        left = self.parts
        right = other.parts if isinstance(other, Lanes) else [self.op.vector(other)]
        size = max(len(left), len(right))
        pairs = zip(left * (size // len(left)), right * (size // len(right)), strict=True)
        return Lanes(self.op, [instruction(a, b, flags=FUSE) for a, b in pairs])

    def __add__(self, other: "Lanes | float") -> "Lanes":
        return self._combine(self.op.builder.fadd, other)

    def __sub__(self, other: "Lanes | float") -> "Lanes":
        return self._combine(self.op.builder.fsub, other)

    def __mul__(self, other: "Lanes | float") -> "Lanes":
        return self._combine(self.op.builder.fmul, other)

    def __truediv__(self, other: "Lanes | float") -> "Lanes":
        return self._combine(self.op.builder.fdiv, other)


class SimdAlgebra:
    """The `Algebra` of `Lanes`. Every method but `dot` and `outer` takes vectors of length one."""

    def __init__(self, builder: ir.IRBuilder, bits: int) -> None:
        self.builder, self.bits = builder, bits
        self.type = ir.VectorType(ir.FloatType() if bits == 32 else ir.DoubleType(), LANES)

    def vector(self, value: float) -> ir.Constant:
        return ir.Constant(self.type, [float(value)] * LANES)

    def constant(self, *values: float) -> Lanes:
        return Lanes(self, [self.vector(value) for value in values])

    def joined(self, *vectors: Lanes) -> Lanes:
        return Lanes(self, [part for vector in vectors for part in vector.parts])

    def splat(self, scalar: ir.Value) -> Lanes:
        single = self.builder.insert_element(self.vector(0), scalar, ir.IntType(32)(0))
        lane_zero = ir.Constant(ir.VectorType(ir.IntType(32), LANES), None)
        return Lanes(self, [self.builder.shuffle_vector(single, single, lane_zero)])

    def broadcast(self, pointer: ir.Value, first: Any, count: int) -> Lanes:
        """Load `count` scalars from `pointer[first:]`, each into every lane."""
        b, row = self.builder, cgutils.gep(self.builder, pointer, first)
        return self.joined(*(self.splat(b.load(cgutils.gep(b, row, k))) for k in range(count)))

    def address(self, tile: ir.Value, row: Any) -> ir.Value:
        """Point at one row of a (components, LANES) array."""
        return cgutils.gep(self.builder, self.builder.bitcast(tile, self.type.as_pointer()), row)

    def load(self, tile: ir.Value, first: int, count: int) -> Lanes:
        rows = range(first, first + count)
        return Lanes(self, [self.builder.load(self.address(tile, k), align=4) for k in rows])

    def store(self, tile: ir.Value, values: Lanes) -> None:
        for k, part in enumerate(values.parts):
            self.builder.store(part, self.address(tile, k), align=4)

    def choose(self, a: Lanes, b: Lanes, if_less: Lanes, otherwise: Lanes) -> Lanes:
        less = self.builder.fcmp_ordered("<", *a.parts, *b.parts)
        pairs = zip(if_less.parts, otherwise.parts, strict=True)
        return Lanes(self, [self.builder.select(less, *pair) for pair in pairs])

    def larger(self, a: ir.Value, b: ir.Value) -> ir.Value:
        return self.builder.select(self.builder.fcmp_ordered(">", a, b), a, b)

    def outside(self, a: Lanes, low: Lanes, high: Lanes) -> Lanes:
        """Return how far each component lies outside its range."""
        sides = zip((low - a).parts, (a - high).parts, strict=True)
        return Lanes(self, [self.larger(self.larger(*pair), self.vector(0)) for pair in sides])

    def none_below(self, a: Lanes, b: Lanes) -> ir.Value:
        """Return one truth value for all lanes; it is false if any holds a NaN."""
        mask = self.builder.fcmp_ordered(">=", *a.parts, *b.parts)
        bits = self.builder.bitcast(mask, ir.IntType(LANES))
        return self.builder.icmp_unsigned("==", bits, bits.type(-1))

    def dot(self, a: Lanes, b: Lanes) -> Lanes:
        return functools.reduce(Lanes.__add__, a * b)

    def outer(self, a: Lanes, b: Lanes) -> Lanes:
        return self.joined(*(b * row for row in a))

    def sqrt(self, a: Lanes) -> Lanes:
        signature = ir.FunctionType(self.type, [self.type])
        name = f"llvm.sqrt.v{LANES}f{self.bits}"
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return Lanes(self, [self.builder.call(function, a.parts)])

    def rsqrt(self, a: Lanes) -> Lanes:
        return self.constant(1) / self.sqrt(a)

    def at_most(self, a: Lanes, bound: float) -> Lanes:
        return self.choose(self.constant(bound), a, self.constant(bound), a)

    def exp2(self, a: Lanes) -> Lanes:
        """2^a = 2^n · 2^f, with n whole and |f| ≤ ½: a shift into the exponent, and a polynomial.

        Results far below one become zero, since subnormal products are very slow on some CPUs.
        """
        b = self.builder
        mantissa, bias, degree, floor = (
            (23, 127, 5, -80) if self.bits == 32 else (52, 1023, 11, -900)
        )
        magic = 1.5 * 2**mantissa + bias  # adding it rounds, and leaves n + bias in the low bits
        rounded = a + magic
        fraction = a - (rounded - magic)
        highest, *others = _exp2_coefficients(degree)
        polynomial = self.constant(highest)
        for coefficient in others:
            polynomial = polynomial * fraction + coefficient
        integers = ir.VectorType(ir.IntType(self.bits), LANES)
        shifted = b.shl(b.bitcast(*rounded.parts, integers), ir.Constant(integers, mantissa))
        result = b.fmul(*polynomial.parts, b.bitcast(shifted, self.type))
        return self.choose(a, self.constant(floor), self.constant(0), Lanes(self, [result]))


def data_of(context: Any, builder: ir.IRBuilder) -> Callable[[Any, ir.Value], ir.Value]:
    """Return the function that points at the first element of an array of a Numba type."""
    return lambda kind, array: context.make_array(kind)(context, builder, array).data


def _exp2_coefficients(degree: int) -> list[float]:
    """Approximate 2^f on [−½, ½], highest power first, and exactly at f = 0."""
    nodes = np.polynomial.chebyshev.chebpts1(2 * degree) / 2
    return [*np.polyfit(nodes, np.expm1(nodes * math.log(2)) / nodes, degree - 1), 1.0]
