"""Functions of plain numbers: fractions while they can be exact, and never unboundedly large."""

import decimal
import math
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from functools import partial

from labrack_shared import InvalidInput, LimitExceeded

MAX_DIGITS = 3000
MAX_BITS = int(MAX_DIGITS * math.log2(10))
SHOWN_DIGITS = 15
WORKING = decimal.Context(prec=50, Emax=MAX_DIGITS, Emin=-MAX_DIGITS)
WORKING.traps[decimal.Underflow] = True
# Fewer digits are kept than are worked with, so that log(1000, 10) is 3 and not 2.999....
RESULT_CONTEXT = decimal.Context(prec=40)

PI = Fraction("3.1415926535897932384626433832795028841971693993751")
CONSTANTS = {"pi": PI, "tau": 2 * PI, "e": Fraction(WORKING.exp(1))}


class Rounded(Fraction):
    """A function's result that is not exact."""


def too_large() -> LimitExceeded:
    return LimitExceeded(
        f"A number in this would have more than {MAX_DIGITS} digits.",
        "Work with logarithms, or use run_python.",
    )


def bits(x: Fraction) -> int:
    return max(x.numerator.bit_length(), x.denominator.bit_length())


def literal(text: str) -> Fraction:
    if abs(int(text.lower().partition("e")[2] or 0)) > MAX_DIGITS:
        raise too_large()
    return Fraction(text)


def as_decimal(x: Fraction) -> Decimal:
    return WORKING.divide(x.numerator, x.denominator)


def rounded(x: Decimal) -> Rounded:
    return Rounded(RESULT_CONTEXT.plus(x))


def power(base: Fraction, exponent: Fraction) -> Fraction:
    if base == 0 and exponent < 0:
        raise ZeroDivisionError
    is_cheap = bits(base) == 1 or bits(base) * abs(exponent) <= 2 * MAX_BITS
    if exponent.denominator == 1 and is_cheap:
        exact = base**exponent.numerator
        if bits(exact) <= MAX_BITS:
            return exact
    if base < 0:
        if exponent.denominator % 2 == 0:
            raise InvalidInput("An even root of a negative number is not a real number.")
        return Rounded((-1) ** (exponent.numerator % 2) * power(-base, exponent))
    if exponent == Fraction(1, 2):
        root = Fraction(math.isqrt(base.numerator), math.isqrt(base.denominator))
        if root * root == base:
            return root
    return rounded(WORKING.power(as_decimal(base), as_decimal(exponent)))


def log(x: Fraction, base: Fraction | None = None) -> Fraction:
    if x <= 0 or (base is not None and base <= 0):
        raise InvalidInput("Only a number above 0 has a logarithm.")
    if base == 1:
        raise ZeroDivisionError
    return rounded(WORKING.divide(_ln(x), 1 if base is None else _ln(base)))


def _ln(x: Fraction) -> Decimal:
    # This near 1, rounding x would lose its difference from 1, which is then its logarithm.
    return as_decimal(x - 1) if abs(x - 1) < Fraction(1, 10**25) else WORKING.ln(as_decimal(x))


def sin(x: Fraction) -> Fraction:
    """Reduced exactly first, so that sin(180 deg) is 0."""
    if abs(x) > 10**20:
        raise ValueError
    half_turns = round(x / PI)
    rest = x - half_turns * PI
    return Rounded(0 if abs(rest) < abs(x) / 10**38 else (-1) ** half_turns * math.sin(rest))


def cos(x: Fraction) -> Fraction:
    return Rounded(0) if abs(x + PI / 2) < Fraction(1, 10**38) else sin(x + PI / 2)


def as_integer(x: Fraction) -> int:
    if x.denominator != 1:
        raise ValueError
    return x.numerator


def _choose(count: Callable[[int, int], int], n: Fraction, k: Fraction) -> int:
    """`math.comb` or `math.perm`, unless it would take long to find that it is too large."""
    factors = min(k, n - k) if count is math.comb else k
    if k <= n and factors * bits(n) > 16 * MAX_BITS:
        raise too_large()
    return count(as_integer(n), as_integer(k))


def _via_floats(name: str) -> Callable[..., Fraction]:
    return lambda *arguments: Rounded(getattr(math, name)(*arguments))


def round_half_up(x: Fraction, places: Fraction = Fraction(0)) -> Fraction:
    """As at school and in a spreadsheet: 2.5 gives 3, where Python gives 2."""
    scale = power(Fraction(10), Fraction(as_integer(places)))
    return (-1 if x < 0 else 1) * math.floor(abs(x) * scale + Fraction(1, 2)) / scale


def format_number(x: Fraction, exact: bool) -> str:
    if exact and x.denominator == 1 and (abs(x) < 10**21 or len(str(x).strip("-0")) > SHOWN_DIGITS):
        return str(x.numerator)
    context = decimal.Context(prec=40)
    number = context.divide(x.numerator, x.denominator)
    if not exact or context.flags[decimal.Inexact]:
        context.prec = SHOWN_DIGITS
    number = context.normalize(number)
    return f"{number:f}" if -5 <= number.adjusted() < SHOWN_DIGITS else f"{number:e}"


FROM_MATH = "asin acos atan atan2 sinh cosh tanh asinh acosh atanh erf gamma lgamma degrees"
FUNCTIONS: dict[str, Callable[..., Fraction | int]] = {
    "exp": lambda x: rounded(WORKING.exp(as_decimal(x))),
    "ln": lambda x: log(x),
    "log": log,
    "log2": lambda x: log(x, Fraction(2)),
    "log10": lambda x: log(x, Fraction(10)),
    "sin": sin,
    "cos": cos,
    "tan": lambda x: Rounded(sin(x) / cos(x)),
    **{name: _via_floats(name) for name in FROM_MATH.split()},
    "radians": lambda x: Rounded(x * PI / 180),
    "factorial": lambda n: _choose(math.perm, n, n),
    "comb": partial(_choose, math.comb),
    "perm": partial(_choose, math.perm),
    "gcd": lambda *numbers: math.gcd(*map(as_integer, numbers)),
    "lcm": lambda a, b: math.lcm(as_integer(a), as_integer(b)),
    "abs": abs,
    "round": round_half_up,
    "floor": math.floor,
    "ceil": math.ceil,
}
UNIT_PRESERVING = ("abs", "round", "floor", "ceil")
