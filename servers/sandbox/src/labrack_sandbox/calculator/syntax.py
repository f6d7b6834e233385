"""Expressions as scientists type them, parsed into a tree.

From loosest to tightest: `to`; `+ -`; `* / // %`; a sign; juxtaposition; `^`; `! %`.
Juxtaposition binds tighter than division, so that `5 mg / 2 mL` means what it says.
"""

import re
import unicodedata
from dataclasses import dataclass

from labrack_shared import InvalidInput, LimitExceeded

MAX_CHARACTERS = 1000
MAX_DEPTH = 40
SUPERSCRIPTS = re.compile("[⁺⁻]?[⁰¹²³⁴⁵⁶⁷⁸⁹]+")
SPELLINGS = {"×": "*", "·": "*", "⋅": "*", "÷": "/", "−": "-", "–": "-", "**": "^", "º": "°"}
SPELLINGS |= {"->": " to ", "→": " to ", "℃": "°C", "π": " pi "}
TOKEN = re.compile(
    r"""\s*(?:
    (?P<number>(?:[0-9]+(?:_[0-9]+)*\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
    |(?P<name>°?[^\W\d]\w*|°)
    |(?P<mod>%(?=[0-9.(])|(?<=\s)%(?=\s+[-+]?[0-9.(]))
    |(?P<operator>//|[-+*/^(),!%])
    |(?P<unknown>\S))""",
    re.VERBOSE,
)
DEGREES = re.compile(r"(?:°|(?<![^\W\d])deg(?:rees?)?)\s*([CF])\b")
X_AS_TIMES = re.compile(r"(?<=[0-9)\s])(?<!(?<![\w.])0)x(?=\s*[0-9(])")
# 3 × 10^5 is one number, also after a division. The first branch skips exponents: 2^3 × 10^5.
SCIENTIFIC = re.compile(
    r"""(?:\^|\*\*)\s*[-+−–]?\s*[0-9.]+
    |(?<![\w.])(?<![0-9][eE][-+])(?P<digits>[0-9]*\.?[0-9]+)\s*[×·⋅]\s*10\s*\^\s*
    (?P<open>\()?(?P<power>[-+−–]?[0-9]+)(?(open)\))(?![0-9.]|\s*[\^!])""",
    re.VERBOSE,
)
AMBIGUOUS = {
    r"(?<![\w.])[0-9]+,(0[0-9]+|[0-9]{3}\b)|[0-9]+,[0-9]+,\s|,\s+[0-9]+,[0-9]+": (
        "Write numbers as 1234.5, and put a space after a comma between arguments."
    ),
    r"(?<![\w.^])[0-9]+/[0-9]+(?![eE][-+]?[0-9])\s*(?!(to|mod)\b|in\s+(?!to\b)\S)[^\W\d_]\w*": (
        "Add brackets, as in (1/2) h or 1/(2 h)."
    ),
    r"[0-9.]+\s+[eE][-+][0-9]+": "Write a power of ten with no space, as in 1e-3.",
}
SUMS, PRODUCTS = ("+", "-"), ("*", "/", "//", "mod")


@dataclass(frozen=True)
class Node:
    """`kind` is number, name, call, negative, !, %, juxtaposed, or a binary operator."""

    kind: str
    text: str = ""
    parts: tuple["Node", ...] = ()

    def __str__(self) -> str:
        """The expression with enough brackets to show how it was read."""
        if self.kind == "call":
            return f"{self.text}({', '.join(map(str, self.parts))})"
        parts = [
            f"({part})" if self._brackets(i) else str(part) for i, part in enumerate(self.parts)
        ]
        if self.kind == "negative":
            return f"-{parts[0]}"
        if self.kind in ("!", "%"):
            return parts[0] + self.kind
        separator = {"juxtaposed": " ", "^": "^"}.get(self.kind, f" {self.kind} ")
        return self.text or separator.join(parts)

    def _brackets(self, index: int) -> bool:
        part = self.parts[index]
        if part.kind in ("number", "name", "call"):
            return False
        if part.kind == "^":
            return self.kind in ("^", "!", "%")
        chains = (SUMS, PRODUCTS, ("juxtaposed",))
        return index > 0 or not any(self.kind in kinds and part.kind in kinds for kinds in chains)


def parse(text: str, functions: frozenset[str]) -> tuple[Node, Node | None]:
    """An expression, and the unit that it is to be given in."""
    if len(text) > MAX_CHARACTERS:
        raise LimitExceeded(
            f"An expression has at most {MAX_CHARACTERS} characters.", "Use run_python."
        )
    text = SUPERSCRIPTS.sub(lambda power: f"^({unicodedata.normalize('NFKC', power[0])})", text)
    text = SCIENTIFIC.sub(
        lambda found: "{digits}e{power}".format_map(found) if found["digits"] else found[0],
        X_AS_TIMES.sub("×", text),
    )
    for typed, meant in SPELLINGS.items():
        text = text.replace(typed, meant)
    text = DEGREES.sub(r"°\1", text)
    for pattern, next_step in AMBIGUOUS.items():
        if found := re.search(pattern, text):
            raise InvalidInput(f"{found[0].strip(', ')!r} is ambiguous.", next_step)
    parser = _Parser(text.strip().strip("="), functions)
    expression = parser.sum()
    unit = parser.sum() if parser.take("to") else None
    parser.expect("end")
    return expression, unit


class _Parser:
    def __init__(self, text: str, functions: frozenset[str]) -> None:
        self._functions = functions
        self._tokens = [_token(match) for match in TOKEN.finditer(text)] + [("end", "")]
        self._at = self._depth = 0
        kinds = [kind for kind, _ in self._tokens]
        # `in` converts in "5 mL in L", and is the inch in "5 in to cm" and "2 in + 3 in".
        for at, token in enumerate(self._tokens):
            if token == ("name", "in") and "to" not in kinds and kinds[at + 1] in ("name", "%"):
                self._tokens[at] = ("to", "in")
                break

    @property
    def next(self) -> str:
        return self._tokens[self._at][0]

    def take(self, *kinds: str) -> str | None:
        if (kind := self.next) not in kinds:
            return None
        self._at += 1
        return kind

    def expect(self, *kinds: str) -> tuple[str, str]:
        """Take the next token, which must be of one of these kinds. Returns its kind and text."""
        kind, text = self._tokens[self._at]
        if self.take(*kinds):
            return kind, text
        if kind == "end":
            raise InvalidInput("The expression ends too soon.", "Check its brackets and operators.")
        before = " ".join(text for _, text in self._tokens[max(0, self._at - 3) : self._at])
        raise InvalidInput(
            f"{text!r} is not expected " + (f"after {before!r}." if before else "at the start."),
            "Write numbers as 1234.5, with + - * / ^ between them, and `to` before a unit.",
        )

    def sum(self) -> Node:
        left = self._product()
        while operator := self.take(*SUMS):
            right = self._product()
            if right.kind == "%" and not _is_percentage(left):
                raise InvalidInput(
                    f"'{operator} {right}' is ambiguous: per cent of what?",
                    f"For a relative change, multiply by (100% {operator} {right}).",
                )
            left = Node(operator, parts=(left, right))
        return left

    def _product(self) -> Node:
        left = self._signed(exponent=False)
        while operator := self.take(*PRODUCTS):
            left = Node(operator, parts=(left, self._signed(exponent=False)))
        return left

    def _signed(self, exponent: bool) -> Node:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise LimitExceeded(f"An expression nests at most {MAX_DEPTH} deep.", "Use run_python.")
        if sign := self.take(*SUMS):
            node = self._signed(exponent)
            node = Node("negative", parts=(node,)) if sign == "-" else node
        else:
            node = self._power()
            while not exponent and self.next in ("name", "("):
                node = Node("juxtaposed", parts=(node, self._power()))
        self._depth -= 1
        return node

    def _power(self) -> Node:
        base = self._atom()
        if suffix := self.take("!", "%"):
            base = Node(suffix, parts=(base,))
        return Node("^", parts=(base, self._signed(exponent=True))) if self.take("^") else base

    def _atom(self) -> Node:
        if self.take("%"):
            return Node("name", "%")
        kind, text = self.expect("number", "name", "(")
        if kind == "(":
            node = self.sum()
        elif text in self._functions and self.take("("):
            arguments = [self.sum()]
            while self.take(","):
                arguments.append(self.sum())
            node = Node("call", text, tuple(arguments))
        else:
            return Node(kind, text)
        self.expect(")")
        return node


def _is_percentage(node: Node) -> bool:
    if node.kind in (*SUMS, "negative"):
        return _is_percentage(node.parts[-1])
    return node.kind == "%" or node.text == "1"  # For 1 + 5%, both readings agree.


def _token(match: re.Match[str]) -> tuple[str, str]:
    kind, text = str(match.lastgroup), match[0].strip()
    return (text if kind == "operator" or text in ("to", "mod") else kind), text
