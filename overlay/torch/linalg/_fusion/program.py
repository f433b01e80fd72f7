"""The arithmetic on one item, as a list of terms that is folded while it is built.

A term is named by its place in the list, and equal terms are made once. Every fold gives the
value that the operation would, but for the sign of a zero. So `0 * x` stays, since x may be NaN.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

ZERO, ONE, UNREAD, TRUE, FALSE = range(5)
COMMUTATIVE = {"add", "mul", "equal", "and", "or"}
KEEP_INTEGERS = {"add", "sub", "neg", "abs"}
LARGEST_INFO = 64


class Term(NamedTuple):
    op: str
    args: tuple[int, ...] = ()
    detail: Any = None


class Argument(NamedTuple):
    """A column-major matrix that a step works on."""

    size: int
    # Whether the step takes entries in it, which are among the arguments of its term.
    is_filled: bool
    is_written: bool


class Step(NamedTuple):
    """The detail of a term that calls a function of FusedSteps.h."""

    name: str
    constants: tuple[int, ...]
    arguments: tuple[Argument, ...]
    # Rough counts of the operations that it runs, and of those that it is compiled to.
    work: int
    code: int


class Program:
    def __init__(self) -> None:
        self.terms: list[Term] = []
        self._places: dict[Term, int] = {}
        self._bounds: dict[int, float] = {}
        self._steps: set[Step] = set()
        # About how many operations the C++ compiler would be given.
        self.code = 0
        self.number(0)
        self.number(1)
        for op in ("unread", "true", "false"):
            self.term(op)

    def term(self, op: str, *args: int, detail: Any = None) -> int:
        term = Term(op, tuple(sorted(args)) if op in COMMUTATIVE else args, detail)
        place = self._places.setdefault(term, len(self.terms))
        if place == len(self.terms):
            self.terms.append(term)
            if op == "step":
                self.code += len(args) // 4 + (0 if detail in self._steps else detail.code)
                self._steps.add(detail)
            elif op != "result":
                self.code += bool(args)
        return place

    def number(self, value: float) -> int:
        return self.term("number", detail=float(value).hex())

    def value(self, x: int) -> float | None:
        """The number that x is, if that is known."""
        term = self.terms[x]
        return float.fromhex(term.detail) if term.op == "number" else None

    def add(self, a: int, b: int) -> int:
        return b if a == ZERO else a if b == ZERO else self.term("add", a, b)

    def sub(self, a: int, b: int) -> int:
        return a if b == ZERO else self.term("sub", a, b)

    def neg(self, a: int) -> int:
        term = self.terms[a]
        return term.args[0] if term.op == "neg" else self.term("neg", a)

    def mul(self, a: int, b: int) -> int:
        if a == ZERO == b:
            return ZERO
        return b if a == ONE else a if b == ONE else self.term("mul", a, b)

    def square(self, a: int) -> int:
        # With this, a distance is found once for both orders of its two points.
        term = self.terms[a]
        if term.op == "sub":
            a = self.term("sub", *sorted(term.args))
        return self.mul(a, a)

    def div(self, a: int, b: int) -> int:
        divisor = self.value(b)
        if divisor is not None:
            mantissa, exponent = math.frexp(divisor)
            if abs(mantissa) == 0.5 and abs(exponent) < 100:
                return self.mul(a, self.number(1 / divisor))
        return self.term("div", a, b)

    def fma(self, a: int, b: int, c: int) -> int:
        if ONE in (a, b) or a == ZERO == b:
            return self.add(self.mul(a, b), c)
        return self.term("fma", min(a, b), max(a, b), c)

    def dot(self, left: Sequence[int], right: Sequence[int]) -> int:
        # Products with zero only pass on NaN. They come first, so that other sums share them.
        total = ZERO
        for a, b in sorted(zip(left, right, strict=True), key=lambda pair: ZERO not in pair):
            total = self.fma(a, b, total)
        return total

    def fold(self, combine: Callable[[int, int], int], terms: Sequence[int]) -> int:
        """Combines in a tree, which rounds less than a chain does, and waits less."""
        half = len(terms) // 2
        if half == 0:
            return terms[0]
        return combine(self.fold(combine, terms[:half]), self.fold(combine, terms[half:]))

    # A tensor holds truth as 0 or 1. The terms below that give masks never reach a tensor.

    def flag(self, mask: int) -> int:
        return self.select(mask, ONE, ZERO)

    def truth(self, x: int) -> int:
        term, value = self.terms[x], self.value(x)
        if term.op == "select" and term.args[1:] == (ONE, ZERO):
            return term.args[0]
        if value is not None:
            return TRUE if value else FALSE
        return self.opposite(self.equal(x, ZERO))

    def select(self, mask: int, yes: int, no: int) -> int:
        if mask in (TRUE, FALSE) or yes == no:
            return yes if mask == TRUE else no
        return self.term("select", mask, yes, no)

    def equal(self, a: int, b: int) -> int:
        return self.term("equal", a, b)

    def greater(self, a: int, b: int) -> int:
        return self.term("greater", a, b)

    def is_nan(self, x: int) -> int:
        return self.opposite(self.equal(x, x))

    def opposite(self, mask: int) -> int:
        if mask in (TRUE, FALSE):
            return FALSE if mask == TRUE else TRUE
        return self.term("not", mask)

    def both(self, a: int, b: int) -> int:
        if FALSE in (a, b):
            return FALSE
        return b if a == TRUE else a if b == TRUE else self.term("and", a, b)

    def either(self, a: int, b: int) -> int:
        if TRUE in (a, b):
            return TRUE
        return b if a == FALSE else a if b == FALSE else self.term("or", a, b)

    def maximum(self, a: int, b: int) -> int:
        return self.select(self.either(self.greater(a, b), self.is_nan(a)), a, b)

    def minimum(self, a: int, b: int) -> int:
        return self.select(self.either(self.greater(b, a), self.is_nan(a)), a, b)

    def bound(self, x: int) -> float:
        """No integer that x stands for is larger in size. A tensor of integers is never loaded."""
        if x not in self._bounds:
            op, args, detail = self.terms[x]
            if op == "number":
                bound = abs(self.value(x) or 0)
            elif op in ("load", "result"):
                bound = 1 if op == "load" else LARGEST_INFO
            elif op == "function" and detail == "fmod":
                # A divisor of zero is an error for integers.
                bound = abs(self.value(args[1]) or math.inf)
            elif op == "select":
                bound = max(map(self.bound, args[1:]))
            elif op in ("mul", "fma"):
                bound = self.bound(args[0]) * self.bound(args[1]) + sum(map(self.bound, args[2:]))
            else:
                bound = sum(map(self.bound, args)) if op in KEEP_INTEGERS else math.inf
            self._bounds[x] = bound
        return self._bounds[x]

    def needed_for(self, roots: Sequence[int]) -> list[int]:
        """The terms that the roots need, each soon after its arguments, to spare registers."""
        order: list[int] = []
        seen: set[int] = set()
        stack = [(root, False) for root in reversed(roots)]
        while stack:
            x, is_ready = stack.pop()
            if is_ready:
                order.append(x)
            elif x not in seen:
                seen.add(x)
                stack.append((x, True))
                stack.extend((arg, False) for arg in reversed(self.terms[x].args))
        return order
