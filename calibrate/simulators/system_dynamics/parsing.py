"""From an equation's text to its tokens, and from those to an expression.

PySD's parser passes parts of its input to Python's `eval`, and knows functions by Vensim's names
alone. So it gets the expression with every name, number and table replaced by a label of ours.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache, reduce
from typing import Any, NamedTuple

from calibrate.simulators.system_dynamics.syntax import (
    Call,
    Dialect,
    Expression,
    Name,
    Numbers,
    Refusal,
    Table,
    call,
    key,
)

QUOTED = r'"(?:\\.|[^"\\])*"'
# Comments may hold comments.
COMMENT = r"\{(?:[^{}]|\{[^{}]*\})*\}"
_SYMBOLS = r"""-+*/^=<>()\[\],;:!~|"{}\\"""
_NUMBER = r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
_KEYWORDS = (
    "AND|OR|NOT|NA|EXCEPT|INTERPOLATE|RAW|HOLD[ _]BACKWARD|LOOK[ _]FORWARD|IS|MACRO|"
    "END[ _]OF[ _]MACRO|THE[ _]CONDITION|TEST[ _]INPUT|IMPLIES"
)
_PATTERNS = {
    "vensim": re.compile(
        rf"\s+|{COMMENT}|{_NUMBER}|(?P<string>'[^']*')"
        rf"|(?P<symbol>:(?:{_KEYWORDS}):|<->|->|:=|==|<=|>=|<>|[{_SYMBOLS}](?<!\"))"
        rf"|(?P<name>{QUOTED}|[^{_SYMBOLS}]+)|(?P<other>.)",
        re.IGNORECASE | re.DOTALL,
    ),
    "xmile": re.compile(
        rf"\s+|{COMMENT}|{_NUMBER}|(?P<symbol><=|>=|<>|[{_SYMBOLS}?@'](?<!\"))"
        rf"|(?P<name>{QUOTED}|(?:\\n|[^{_SYMBOLS}\s])+)|(?P<other>.)",
        re.DOTALL,
    ),
}
_CLOSING = {"(": ")", "[": "]"}
# Vensim's :NA:, which it computes with as with any number.
MISSING = -(2.0**110)
_OPERATORS = {*"+-*/^=<>,)", "<=", ">=", "<>", ":AND:", ":OR:", ":NOT:"}
_ATOMS = ("name", "number", "string", ":NA:")
_MOD, _BRACKETS = Name("mod"), Name("()")
_ARITHMETIC = {*"+-*/=<>", "<=", ">=", "<>", "%"}
# PySD's parser takes some forty frames for each pair of brackets.
_FRAMES = 20_000


class Token(NamedTuple):
    """Its kind is "name", "number", "string", or else the symbol or keyword itself, in capitals."""

    kind: str
    text: str


def tokenize(text: str, dialect: Dialect) -> list[Token]:
    """The tokens of one equation."""
    tokens = []
    for found in _PATTERNS[dialect].finditer(text):
        if kind := found.lastgroup:
            word = " ".join(found[0].split())
            is_symbol = kind in ("symbol", "other")
            tokens.append(Token(word.upper().replace("_", " ") if is_symbol else kind, word))
    return tokens


def closing(tokens: Sequence[Token], opening: int) -> int:
    """Where the bracket at `opening` is closed."""
    bracket, depth = tokens[opening].kind, 0
    for at in range(opening, len(tokens)):
        if tokens[at].kind == bracket:
            depth += 1
        elif tokens[at].kind == _CLOSING[bracket]:
            depth -= 1
        if not depth:
            return at
    raise Refusal(f'has a "{bracket}" that is never closed; close it')


def split(tokens: Sequence[Token], separator: str = ",") -> list[list[Token]]:
    """The pieces between those separators that are outside all brackets."""
    pieces: list[list[Token]] = [[]]
    depth = 0
    for token in tokens:
        if token.kind in _CLOSING:
            depth += 1
        elif token.kind in _CLOSING.values():
            depth -= 1
        if token.kind == separator and not depth:
            pieces.append([])
        else:
            pieces[-1].append(token)
    return pieces


def numbers(tokens: Sequence[Token], between: str) -> list[float] | None:
    """The signed numbers, if the tokens hold nothing else but the symbols in `between`."""
    values, sign = [], 0
    for token in tokens:
        if token.kind == "number":
            values.append((sign or 1) * float(token.text))
            sign = 0
        elif token.kind in ("+", "-") and not sign:
            sign = -1 if token.kind == "-" else 1
        elif sign or token.kind not in set(between):
            return None
    return None if sign else values


def spelt(tokens: Sequence[Token]) -> str:
    """The tokens as text again."""
    return re.sub(r" (?=[\]),!(\[])|(?<=[(\[]) ", "", " ".join(token.text for token in tokens))


Subscripts = Callable[[Sequence[Token]], "str | Expression"]


def parse(tokens: Sequence[Token], dialect: Dialect, subscript: Subscripts) -> Expression:
    """An equation's right side. `subscript` reads each of those between square brackets."""
    if not tokens or all(token.kind == "?" for token in tokens):
        raise Refusal("has no equation; give it one")
    if (listed := _listed(tokens)) is not None:
        return listed
    atoms: list[Expression] = []
    text = " ".join(_labelled(_single_signs(tokens), atoms, subscript))
    with _deep_recursion():
        if (tree := _tree(text)) is None:
            raise _unreadable(tokens)
        return _converted(tree, atoms, dialect)


def table(tokens: Sequence[Token]) -> Table:
    """A Vensim lookup, from what is between its outer brackets: pairs, or all x and then all y."""
    scaled = bool(tokens) and tokens[0].kind == "["
    scale = tokens[: closing(tokens, 0) + 1 if scaled else 0]
    points = tokens[len(scale) :]
    values = numbers(points, "(),")
    if not values or len(values) % 2 or any(token.kind in ("name", "string") for token in scale):
        raise Refusal("has a lookup that is not pairs of numbers; enter its points again")
    if any(token.kind == "(" for token in points):
        if 2 * sum(token.kind == "(" for token in points) != len(values):
            raise Refusal("has a lookup with a point that is not a pair; enter its points again")
        return Table(tuple(values[::2]), tuple(values[1::2]))
    return Table(tuple(values[: len(values) // 2]), tuple(values[len(values) // 2 :]))


def _listed(tokens: Sequence[Token]) -> Expression | None:
    if len(tokens) > 1:
        tokens = [Token("number", str(MISSING)) if t.kind == ":NA:" else t for t in tokens]
    if key(tokens[0].text) == "tabbed_array":
        values = numbers(tokens[1:], "()")
        return Numbers(tuple(values)) if values else None
    cells = [numbers(cell, "") for row in split(tokens, ";") if row for cell in split(row)]
    values = [cell[0] for cell in cells if cell and len(cell) == 1]
    if not values or len(values) < len(cells):
        return None
    return values[0] if len(values) == 1 else Numbers(tuple(values))


def _single_signs(tokens: Sequence[Token]) -> list[Token]:
    """PySD takes one sign before an operand, after the operator if there is one."""
    kept: list[Token] = []
    for token in tokens:
        is_unary = len(kept) == 1 or (kept and kept[-2].kind not in (*_ATOMS, ")", "]", "!"))
        if is_unary and {token.kind, kept[-1].kind} <= {"+", "-"}:
            sign = "+" if token.kind == kept.pop().kind else "-"
            kept.append(Token(sign, sign))
        else:
            kept.append(token)
    return kept


def _labelled(
    tokens: Sequence[Token], atoms: list[Expression], subscript: Subscripts
) -> Iterator[str]:
    def label(atom: Expression) -> str:
        atoms.append(atom)
        return f"a{len(atoms) - 1}"

    at, after_atom = 0, False
    while at < len(tokens):
        token, end = tokens[at], at
        is_atom = token.kind in _ATOMS
        follows_operand = at > 0 and (after_atom or tokens[at - 1].kind == ")")
        if follows_operand and (is_atom or (token.kind == "(" and not _can_call(tokens[at - 1]))):
            # PySD would take two arguments with no comma between them.
            raise _unreadable(tokens)
        if token.kind == "name":
            subscripts = []
            if at + 1 < len(tokens) and tokens[at + 1].kind == "[":
                end = closing(tokens, at + 1)
                subscripts = list(map(subscript, split(tokens[at + 2 : end])))
            # A range that is summed over may stand as a number.
            text = token.text
            if end + 1 < len(tokens) and tokens[end + 1].kind == "!":
                text += "!"
                end += 1
            yield label(Name(text, tuple(subscripts)))
        elif is_atom:
            values: dict[str, Expression] = {":NA:": MISSING, "string": Name(token.text)}
            yield label(values[token.kind] if token.kind in values else float(token.text))
        elif token.kind == "(" and after_atom:
            if len(split(tokens[at + 1 : closing(tokens, at)], ":")) > 1:
                function = tokens[at - 1].text.upper()
                raise Refusal(f"takes several outputs from {function}; write an equation for each")
            yield "("
        elif token.kind == "(" and _is_table(tokens, at):
            end = closing(tokens, at)
            yield label(table(tokens[at + 1 : end]))
        elif token.kind == "(":
            # As a call, since PySD's tree keeps no brackets.
            yield f"{label(_BRACKETS)} ("
        elif token.kind == "MOD":
            # As a factor, which gives it the precedence of a product.
            yield f"* {label(_MOD)} *"
        elif token.kind in _OPERATORS:
            yield token.kind
        else:
            raise Refusal(f'has "{token.text}" where it is not understood; rewrite it without')
        at = end + 1
        after_atom = is_atom


def _can_call(token: Token) -> bool:
    return token.kind in ("name", "]")


def _is_table(tokens: Sequence[Token], at: int) -> bool:
    inside = tokens[at + 1 : closing(tokens, at)]
    listed = any(token.kind == "," for token in inside) and numbers(inside, "(),") is not None
    return listed or (bool(inside) and inside[0].kind == "[")


@lru_cache(maxsize=4096)
def _tree(text: str) -> Any:
    """None if the text is no expression. With labels for names, many equations read alike."""
    from pysd.translators.vensim.vensim_element import Component

    component = Component("", ([], []), text)
    try:
        component.parse()
    # The error is that of the parsing library behind PySD.
    except Exception:
        return None
    return component.ast


def _converted(tree: Any, atoms: Sequence[Expression], dialect: Dialect) -> Expression:
    from pysd.translators.structures import abstract_expressions as nodes

    if isinstance(tree, nodes.ReferenceStructure):
        return atoms[int(tree.reference[1:])]
    arguments = [_converted(each, atoms, dialect) for each in tree.arguments]
    if isinstance(tree, nodes.CallStructure):
        function = _converted(tree.function, atoms, dialect)
        assert isinstance(function, Name)
        return Call(function, tuple(arguments))
    operators = [each.strip(":").lower() for each in tree.operators]
    if operators == ["not"] and dialect == "xmile":
        return _tight_not(arguments[0])
    if len(arguments) == 1:
        return call(f"({operators[0]})", arguments[0])
    if "^" in operators:
        return reduce(lambda power, base: call("^", base, power), reversed(arguments))
    return _chained(operators, arguments)


def _chained(operators: Sequence[str], operands: Sequence[Expression]) -> Expression:
    """From left to right, but for AND before OR, which PySD leaves level."""
    alternatives, pending = [operands[0]], ""
    for operator, operand in zip(operators, operands[1:], strict=True):
        if operand is _MOD:
            pending = "%"
        elif operator == "or":
            alternatives.append(operand)
        else:
            symbol = "(and)" if operator == "and" else pending or operator
            alternatives[-1] = call(symbol, alternatives[-1], operand)
            pending = ""
    return reduce(lambda left, right: call("(or)", left, right), alternatives)


def _tight_not(operand: Expression) -> Expression:
    """XMILE's NOT binds as tightly as a minus sign, and Vensim's takes in a whole comparison."""
    if isinstance(operand, Call) and operand.function.text in _ARITHMETIC:
        return Call(operand.function, (_tight_not(operand.arguments[0]), operand.arguments[1]))
    return call("(not)", operand)


def _unreadable(tokens: Sequence[Token]) -> Refusal:
    text = spelt(tokens)
    if len(text) > 80:
        text = f"{text[:80]}..."
    return Refusal(
        f"has an equation that cannot be read ({text}); check its brackets, commas and operators"
    )


@contextmanager
def _deep_recursion() -> Iterator[None]:
    before = sys.getrecursionlimit()
    sys.setrecursionlimit(max(before, _FRAMES))
    try:
        yield
    finally:
        sys.setrecursionlimit(before)
