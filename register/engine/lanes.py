"""SIMD arithmetic for Numba kernels, with one row of a reduction in each lane.

LLVM's loop vectoriser gives up silently on small changes to a formula, and leaves a scalar tail
that dominates on a few hundred columns. Explicit vectors always vectorise, keep every sum in a
register, and add each row's columns in the same order however the rows are shared among threads.
LLVM splits the vectors to fit whatever the processor has.
"""

import functools
import math
from collections.abc import Callable, Sequence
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


class SimdAlgebra:
    """The `Algebra` of `Lanes`. Every method but `dot` and `outer` takes vectors of length one."""

    def __init__(self, builder: ir.IRBuilder, bits: int) -> None:
        self.builder, self.bits = builder, bits
        self.type = ir.VectorType(ir.FloatType() if bits == 32 else ir.DoubleType(), LANES)

    def vector(self, value: float) -> ir.Constant:
        return ir.Constant(self.type, [float(value)] * LANES)

    def broadcast(self, pointer: ir.Value, first: Any, count: int) -> Lanes:
        """Load `count` scalars from `pointer[first:]`, each into every lane."""
        b, lane_zero = self.builder, ir.Constant(ir.VectorType(ir.IntType(32), LANES), None)
        row = cgutils.gep(b, pointer, first)
        scalars = [b.load(cgutils.gep(b, row, k)) for k in range(count)]
        singles = [b.insert_element(self.vector(0), s, ir.IntType(32)(0)) for s in scalars]
        return Lanes(self, [b.shuffle_vector(v, v, lane_zero) for v in singles])

    def address(self, tile: ir.Value, row: int) -> ir.Value:
        """Point at one row of a (components, LANES) array."""
        start = cgutils.gep(self.builder, tile, row * LANES)
        return self.builder.bitcast(start, self.type.as_pointer())

    def larger(self, a: ir.Value, b: ir.Value) -> ir.Value:
        return self.builder.select(self.builder.fcmp_ordered(">", a, b), a, b)

    def dot(self, a: Lanes, b: Lanes) -> Lanes:
        return functools.reduce(Lanes.__add__, (Lanes(self, [p]) for p in (a * b).parts))

    def outer(self, a: Lanes, b: Lanes) -> Lanes:
        return Lanes(self, [p for row in a.parts for p in (b * Lanes(self, [row])).parts])

    def sqrt(self, a: Lanes) -> Lanes:
        signature = ir.FunctionType(self.type, [self.type])
        name = f"llvm.sqrt.v{LANES}f{self.bits}"
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return Lanes(self, [self.builder.call(function, a.parts)])

    def rsqrt(self, a: Lanes) -> Lanes:
        return Lanes(self, [self.builder.fdiv(self.vector(1), *self.sqrt(a).parts)])

    def at_most(self, a: Lanes, bound: float) -> Lanes:
        above = self.builder.fcmp_ordered(">", *a.parts, self.vector(bound))
        return Lanes(self, [self.builder.select(above, self.vector(bound), *a.parts)])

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
        polynomial = Lanes(self, [self.vector(highest)])
        for coefficient in others:
            polynomial = polynomial * fraction + coefficient
        integers = ir.VectorType(ir.IntType(self.bits), LANES)
        shifted = b.shl(b.bitcast(*rounded.parts, integers), ir.Constant(integers, mantissa))
        result = b.fmul(*polynomial.parts, b.bitcast(shifted, self.type))
        negligible = b.fcmp_ordered("<", *a.parts, self.vector(floor))
        return Lanes(self, [b.select(negligible, self.vector(0), result)])


def _exp2_coefficients(degree: int) -> list[float]:
    """Approximate 2^f on [−½, ½], highest power first, and exactly at f = 0."""
    nodes = np.polynomial.chebyshev.chebpts1(2 * degree) / 2
    return [*np.polyfit(nodes, np.expm1(nodes * math.log(2)) / nodes, degree - 1), 1.0]
