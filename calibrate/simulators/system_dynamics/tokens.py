"""An equation's text as names, numbers and symbols, without its comments."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from calibrate.simulators.system_dynamics.syntax import Dialect, Refusal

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
        depth += (tokens[at].kind == bracket) - (tokens[at].kind == _CLOSING[bracket])
        if not depth:
            return at
    raise Refusal(f'has a "{bracket}" that is never closed; close it')


def split(tokens: Sequence[Token], separator: str = ",") -> list[list[Token]]:
    """The pieces between those separators that are outside all brackets."""
    pieces: list[list[Token]] = [[]]
    depth = 0
    for token in tokens:
        depth += (token.kind in _CLOSING) - (token.kind in _CLOSING.values())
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
