"""Arithmetic and unit conversions."""

from typing import Any

from labrack_shared import Toolset

mcp = Toolset()


@mcp.tool(read_only=True)
def calculate(expression: str) -> dict[str, Any]:
    """Exact arithmetic with units: + - * / ^ %, functions (sqrt, ln, log10, log2, exp, sin, comb,
    round...) and constants (pi, e, N_A, R, k_B). End with `to UNIT` to convert.

    Args:
        expression: Such as `2 mL * 5 mM to µmol` or `1 ug / 20 ng/uL`.
    """
    # Only now, so that an idle server does not hold it in memory.
    from labrack_sandbox.calculator import evaluation

    return evaluation.calculate(expression)
