"""The value of an expression, and the reply that gives it."""

import decimal
import operator
import re
import sys
from collections.abc import Callable
from fractions import Fraction
from functools import reduce
from typing import Any

from labrack_sandbox.calculator import numbers, units
from labrack_sandbox.calculator.syntax import Node, parse
from labrack_sandbox.calculator.units import Quantity
from labrack_shared import InvalidInput

Value = Fraction | Quantity
"""pint is loaded only for an expression that names a unit."""

MAX_UNIT_POWER = 24
BINARY: dict[str, Callable[[Value, Value], Value]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "juxtaposed": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "mod": operator.mod,
}
AGGREGATES: dict[str, Callable[[list[Value]], Value]] = {
    "min": min,
    "max": max,
    "sum": lambda values: reduce(operator.add, values),
    # From differences, because temperatures can be subtracted but not added.
    "mean": lambda values: values[0] + sum(value - values[0] for value in values) / len(values),
}
ROOTS = {"sqrt": Fraction(1, 2), "cbrt": Fraction(1, 3)}
FUNCTIONS = frozenset({*numbers.FUNCTIONS, *AGGREGATES, *ROOTS, "pow"})


def calculate(text: str) -> dict[str, Any]:
    expression, target = parse(text, FUNCTIONS)
    evaluation = Evaluation()
    if comma := re.search("[0-9]+,[0-9]+", text):
        evaluation.notes.add(f"The comma in {comma[0]} separates arguments.")
    try:
        with units.LOCK:
            value = evaluation.value_of(expression)
            if target:
                value = evaluation.convert(value, target)
            elif not isinstance(value, Fraction):
                value = evaluation.simplify(value)
            number = _magnitude(value)
            unit = "" if isinstance(value, Fraction) else units.symbol(value)
    except (decimal.Overflow, decimal.Underflow, OverflowError):
        raise numbers.too_large() from None
    except RecursionError:
        raise InvalidInput("The expression has too many parts.", "Use run_python.") from None
    except ZeroDivisionError:
        raise InvalidInput("The expression divides by zero.") from None
    except (TypeError, ValueError) as error:
        raise _unit_error(error) from None
    if target and target.kind == "name":
        unit = target.text
    shown = numbers.format_number(number, evaluation.exact)
    reply: dict[str, Any] = {
        "result": f"{shown} {unit}".strip(),
        "value": _as_json(number),
        "unit": unit,
        "read_as": str(expression),
    }
    if evaluation.exact and Fraction(shown) != number and numbers.bits(number) < 64:
        reply["fraction"] = str(number)
    if evaluation.notes:
        reply["notes"] = sorted(evaluation.notes)
    return reply


class Evaluation:
    """Evaluates nodes, and keeps whether all were exact and what the reply should note."""

    def __init__(self) -> None:
        self.exact = True
        self.notes: set[str] = set()

    def value_of(self, node: Node) -> Value:
        parts = [self.value_of(part) for part in node.parts]
        if node.kind in ("*", "juxtaposed"):
            _check_product(node, parts)
        value = self._apply(node, parts)
        if isinstance(value, int):
            value = Fraction(value)
        elif not isinstance(value, Fraction):
            _check_powers(value, Fraction(1))
        if numbers.bits(number := _magnitude(value)) > numbers.MAX_BITS:
            rounded = numbers.rounded(numbers.as_decimal(number))
            value = _with_magnitude(value, self._track_exactness(rounded))
        return value

    def convert(self, value: Value, target: Node) -> Quantity:
        value, unit = _as_quantity(value), _as_quantity(self.value_of(target))
        if unit.magnitude != 1:
            raise InvalidInput(f"After `to` comes a unit, which {target} is not.")
        if not value.is_compatible_with(unit) and not any(map(units.has_offset, (value, unit))):
            molar, molar_unit = units.as_molar_mass(value), units.as_molar_mass(unit)
            if molar.is_compatible_with(molar_unit):
                self.notes.add("Da is read as g/mol.")
                return _with_magnitude(unit, molar.to(molar_unit.units).magnitude)
        converted = value.to(unit.units)
        if turns := units.turns_between(value, unit):
            self.notes.add("One turn, of rpm or Hz, is 2 pi radians.")
            self.exact = False
            return converted * (2 * numbers.PI) ** turns
        return converted

    def simplify(self, value: Quantity) -> Quantity:
        if units.means_molar_mass(value):
            self.notes.add("Da is read as g/mol.")
            value = units.as_molar_mass(value)
        return units.simplify(value)

    def _apply(self, node: Node, parts: list[Value]) -> Value:
        match node.kind:
            case "number":
                return numbers.literal(node.text)
            case "name" if node.text in numbers.CONSTANTS:
                self.exact = False
                return numbers.CONSTANTS[node.text]
            case "name" if node.text in FUNCTIONS and node.text != "min":
                raise InvalidInput(f"{node.text} is a function: write {node.text}(...).")
            case "name":
                unit = units.named(node.text)
                self.notes.update(filter(None, [units.ambiguity_note(node.text)]))
                return unit
            case "call":
                return self._call(node.text, parts)
            case "!":
                return self._call("factorial", parts)
            case "%":
                return parts[0] / 100
            case "negative":
                return -parts[0]
            case "^":
                return self._power(*parts)
            case "juxtaposed" if isinstance(parts[0], Fraction) and node.parts[1].kind == "name":
                # Not a product: 37 °C is no multiple of 1 °C.
                return _with_magnitude(parts[1], parts[0] * _magnitude(parts[1]))
        if node.kind in ("+", "-", "mod") and not all(isinstance(p, Fraction) for p in parts):
            parts = [_as_quantity(part) for part in parts]
        return BINARY[node.kind](*parts)

    def _power(self, base: Value, exponent: Value) -> Value:
        exponent = _dimensionless(exponent)
        number = self._track_exactness(numbers.power(_magnitude(base), exponent))
        if isinstance(base, Fraction):
            return number
        _check_powers(base, exponent)
        if "per_minute" in dict(base.unit_items()):
            self.notes.add("rpm counts turns. An angular velocity is 2 pi times that.")
        return _with_magnitude(_with_magnitude(base, Fraction(1)) ** exponent, number)

    def _call(self, name: str, arguments: list[Value]) -> Value:
        if name in AGGREGATES:
            return AGGREGATES[name](arguments)
        if name == "log" and len(arguments) == 1:
            self.notes.add("log is the natural logarithm; log10 and log2 are the others.")
        first, *others = arguments
        if name in ("sin", "cos", "tan") and isinstance(first, Fraction) and self.exact:
            self.notes.add(f"{name} takes radians; for degrees, write {name}(30 deg).")
        if name in ROOTS and not others:
            return self._power(first, ROOTS[name])
        if name == "pow" and len(others) == 1:
            return self._power(*arguments)
        keeps_unit = name in numbers.UNIT_PRESERVING
        if keeps_unit and not isinstance(first, Fraction):
            first = self.simplify(first)
        inputs = [_magnitude(first) if keeps_unit else _dimensionless(first)]
        inputs += map(_dimensionless, others)
        try:
            number = self._track_exactness(numbers.FUNCTIONS[name](*inputs))
        except (KeyError, TypeError):
            raise InvalidInput(f"{name} does not take {len(inputs)} arguments.") from None
        except (ValueError, ZeroDivisionError):
            given = ", ".join(numbers.format_number(x, exact=False) for x in inputs)
            raise InvalidInput(f"{name}({given}) is not defined.") from None
        return _with_magnitude(first, number) if keeps_unit else number

    def _track_exactness(self, number: Fraction | int) -> Fraction:
        self.exact = self.exact and not isinstance(number, numbers.Rounded)
        return Fraction(number)


def _check_product(node: Node, values: list[Value]) -> None:
    """Refuse products that people often mean differently from how they would be evaluated."""
    for part, other in zip(node.parts, reversed(values), strict=True):
        if part.text == "h" and getattr(other, "dimensionality", {}).get("[time]") == -1:
            raise InvalidInput("h is the hour.", "Write planck_constant, or 1 h for an hour.")
    left, right = node.parts
    if node.kind == "*" and left.kind == "/" and _is_unit(left.parts[1]) and _is_unit(right):
        below = left.parts[1]
        raise InvalidInput(
            f"'/{below}*{right}' is ambiguous.",
            f"Write /({below} {right}) to divide by both, or /{below} * 1 {right}.",
        )


def _is_unit(node: Node) -> bool:
    if node.kind == "^":
        return _is_unit(node.parts[0])
    if node.kind != "name" or node.text in numbers.CONSTANTS:
        return False
    return not units.is_constant(units.named(node.text))


def _check_powers(quantity: Quantity, exponent: Fraction) -> None:
    for _, power in quantity.unit_items():
        if max(abs((power * exponent).numerator), (power * exponent).denominator) > MAX_UNIT_POWER:
            raise InvalidInput(f"A unit's power is a simple fraction, at most {MAX_UNIT_POWER}.")


def _magnitude(value: Value) -> Fraction:
    return value if isinstance(value, Fraction) else Fraction(value.magnitude)


def _with_magnitude(value: Value, number: Fraction) -> Value:
    return number if isinstance(value, Fraction) else type(value)(number, value.units)


def _as_quantity(value: Value) -> Quantity:
    return units.registry().Quantity(value) if isinstance(value, Fraction) else value


def _dimensionless(value: Value) -> Fraction:
    return value if isinstance(value, Fraction) else Fraction(value.to("").magnitude)


def _as_json(number: Fraction) -> int | float | None:
    """None where a client's floating point cannot hold it; `result` has it all the same."""
    if number.denominator == 1 and abs(number) <= 2**53:
        return number.numerator
    return float(number) if sys.float_info.min <= abs(number) <= sys.float_info.max else None


def _unit_error(error: Exception) -> InvalidInput:
    import pint

    if isinstance(error, pint.OffsetUnitCalculusError):
        return InvalidInput(
            "A temperature in °C or °F is ambiguous in a product or a sum.",
            "Write a temperature in K, and a difference in K or delta_degC.",
        )
    if not isinstance(error, pint.DimensionalityError):
        return InvalidInput("These units cannot be combined in that way.")
    first, second = _describe(error.units1), _describe(error.units2)
    next_step = "Check the units. Between mass and amount, give a molar mass in g/mol."
    if {first, second} & {"C (coulomb)", "F (farad)"}:
        next_step = "Write temperatures as °C or degC, and °F or degF."
    return InvalidInput(f"The units do not match: {first} against {second}.", next_step)


def _describe(unit: Any) -> str:
    quantity = units.registry().Quantity(Fraction(1), unit)
    names = ", ".join(name for name, _ in quantity.unit_items())
    return f"{units.symbol(quantity)} ({names})" if names else "a plain number"
