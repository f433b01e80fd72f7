"""The rules for ops that work entry by entry."""

import functools
import math
from collections.abc import Callable

import torch
from torch.fx import Node

from .nodes import arguments, fake, is_tensor, name_of, shape
from .program import ONE, ZERO, Program
from .spans import Unsupported
from .trace import LARGEST_INTEGER, Batched, Trace, Value, each, rule

# FusedFunctions.h has these.
FUNCTIONS = (
    *("acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "ceil", "cos", "cosh", "erf"),
    *(
        "erfc",
        "exp",
        "exp2",
        "expm1",
        "floor",
        "fmod",
        "hypot",
        "lgamma",
        "log",
        "log10",
        "log1p",
        "log2",
    ),
    *("sin", "sinh", "tan", "tanh", "trunc"),
)
Formula = Callable[..., int]


def _function(name: str, p: Program, *args: int) -> int:
    return p.term("function", *args, detail=name)


def _power(p: Program, x: int, y: int) -> int:
    exponent = p.value(y)
    if exponent in (0.5, -0.5):
        root = p.term("sqrt", x)
        return root if exponent > 0 else p.div(ONE, root)
    if exponent not in (-2, -1, 0, 1, 2, 3, 4):
        return _function("pow", p, x, y)
    square = p.square(x)
    power = (ONE, x, square, p.mul(square, x), p.square(square))[abs(int(exponent))]
    return power if exponent >= 0 else p.div(ONE, power)


def _has_other_sign(p: Program, rest: int, y: int) -> int:
    return p.greater(ZERO, p.mul(_sign(p, rest), _sign(p, y)))


def _remainder(p: Program, x: int, y: int) -> int:
    """Unlike fmod, it has the sign of y."""
    rest = _function("fmod", p, x, y)
    return p.select(_has_other_sign(p, rest, y), p.add(rest, y), rest)


def _floor_of_quotient(p: Program, x: int, y: int) -> int:
    """The quotient itself may have been rounded up to an integer, so this goes by the rest."""
    rest = _function("fmod", p, x, y)
    whole = _function("rint", p, p.div(p.sub(x, rest), y))
    floor = p.sub(whole, p.flag(_has_other_sign(p, rest, y)))
    return p.select(p.equal(y, ZERO), p.div(x, y), floor)


def _sign(p: Program, x: int) -> int:
    return p.sub(p.flag(p.greater(x, ZERO)), p.flag(p.greater(ZERO, x)))


# These take numbers and give a number.
ARITHMETIC: dict[str, Formula] = {
    "add": lambda p, a, b, alpha=ONE: p.fma(b, alpha, a),
    "sub": lambda p, a, b, alpha=ONE: p.sub(a, p.mul(b, alpha)),
    "mul": Program.mul,
    "div": Program.div,
    "div_floor": _floor_of_quotient,
    "div_trunc": lambda p, x, y: _function("trunc", p, p.div(x, y)),
    "true_divide": Program.div,
    "neg": Program.neg,
    "fma": Program.fma,
    "addcmul": lambda p, x, a, b, factor: p.add(x, p.mul(p.mul(factor, a), b)),
    "addcdiv": lambda p, x, a, b, factor: p.add(x, p.div(p.mul(factor, a), b)),
    "maximum": Program.maximum,
    "minimum": Program.minimum,
    "clamp_min": Program.maximum,
    "clamp_max": Program.minimum,
    "relu": lambda p, x: p.maximum(x, ZERO),
    "reciprocal": lambda p, x: p.div(ONE, x),
    "abs": lambda p, x: p.term("abs", x),
    "copysign": lambda p, x, y: p.term("copysign", p.term("abs", x), y),
    "sqrt": lambda p, x: p.term("sqrt", x),
    "rsqrt": lambda p, x: p.div(ONE, p.term("sqrt", x)),
    "sigmoid": lambda p, x: p.div(ONE, p.add(ONE, _function("exp", p, p.neg(x)))),
    "pow": _power,
    "sign": _sign,
    "remainder": _remainder,
    "round": functools.partial(_function, "rint"),
    **{name: functools.partial(_function, name) for name in FUNCTIONS},
}
# These take numbers and give a mask.
COMPARISONS: dict[str, Formula] = {
    "eq": Program.equal,
    "ne": lambda p, a, b: p.opposite(p.equal(a, b)),
    "gt": Program.greater,
    "lt": lambda p, a, b: p.greater(b, a),
    "ge": lambda p, a, b: p.either(p.greater(a, b), p.equal(a, b)),
    "le": lambda p, a, b: p.either(p.greater(b, a), p.equal(a, b)),
    "isnan": Program.is_nan,
    "isinf": lambda p, x: p.equal(p.term("abs", x), p.number(math.inf)),
    "signbit": lambda p, x: p.greater(ZERO, p.term("copysign", ONE, x)),
}
# These take masks and give a mask.
LOGIC: dict[str, Formula] = {
    "and": Program.both,
    "or": Program.either,
    "not": Program.opposite,
    "xor": lambda p, a, b: p.both(p.either(a, b), p.opposite(p.both(a, b))),
}
# With booleans, these ops are logic too.
AS_LOGIC = {"mul": "and", "add": "or"}


def _apply(
    trace: Trace, node: Node, formula: Formula, operands: list[object], converts: bool = False
) -> Batched:
    span = trace.span_among(operands, shape(node))
    terms = [trace.take(operand, span, converts) for operand in operands]
    return Batched(each(functools.partial(formula, trace.program), *terms), span)


@rule(*ARITHMETIC)
def _arithmetic(trace: Trace, node: Node) -> Value:
    name, given, dtype = name_of(node), arguments(node), fake(node).dtype
    if mode := given.pop("rounding_mode", None):
        name = f"div_{mode}"
    if given.pop("decimals", None):
        raise Unsupported("it rounds to decimals")
    if dtype == torch.bool and name in AS_LOGIC and given.get("alpha", 1) == 1:
        return _logic(trace, node)
    if dtype == torch.bool or (name == "pow" and dtype != trace.dtype):
        raise Unsupported(f"it computes with {dtype}")
    return _apply(trace, node, ARITHMETIC[name], list(given.values()), dtype == trace.dtype)


@rule(*COMPARISONS)
def _compare(trace: Trace, node: Node) -> Value:
    operands = list(arguments(node).values())
    dtypes = {fake(x).dtype for x in operands if is_tensor(x)}
    if trace.dtype not in dtypes and any(dtype.is_floating_point for dtype in dtypes):
        raise Unsupported("it compares in another precision")
    # An integer compares with a small one as it does once it is rounded.
    with_small = any(isinstance(x, int) and abs(x) < LARGEST_INTEGER for x in operands)
    if trace.dtype not in dtypes and not with_small and not all(map(is_tensor, operands)):
        raise Unsupported("it compares in another precision")
    compare = COMPARISONS[name_of(node)]
    return _apply(trace, node, lambda p, *x: p.flag(compare(p, *x)), operands, with_small)


@rule(*(f"{kind}_{name}" for kind in ("logical", "bitwise") for name in LOGIC))
def _logic(trace: Trace, node: Node) -> Value:
    if fake(node).dtype != torch.bool:
        raise Unsupported(f"it computes with {fake(node).dtype}")
    name = name_of(node)
    logic = LOGIC[AS_LOGIC.get(name) or name.partition("_")[2]]
    return _apply(
        trace, node, lambda p, *x: p.flag(logic(p, *map(p.truth, x))), list(node.args[:2])
    )


@rule("where")
def _where(trace: Trace, node: Node) -> Value:
    if len(node.args) != 3:
        raise Unsupported("its shape depends on data")
    return _apply(trace, node, lambda p, c, a, b: p.select(p.truth(c), a, b), list(node.args))


@rule("convert_element_type", "_to_copy", "copy")
def _convert(trace: Trace, node: Node) -> Value:
    source, dtype = node.args[name_of(node) == "copy"], fake(node).dtype
    if not is_tensor(source):
        raise Unsupported("it copies a number")
    if dtype == torch.bool:
        return _apply(trace, node, lambda p, x: p.flag(p.truth(x)), [source])
    if dtype not in (trace.dtype, fake(source).dtype) and fake(source).dtype != torch.bool:
        raise Unsupported(f"it converts to {dtype}")
    return _apply(trace, node, lambda p, x: x, [source], converts=dtype == trace.dtype)
