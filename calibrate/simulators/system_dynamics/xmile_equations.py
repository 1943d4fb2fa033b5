"""An XMILE equation, rewritten in the terms that Vensim's equations share."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from calibrate.simulators.system_dynamics.parsing import Token, parse, spelt, tokenize
from calibrate.simulators.system_dynamics.syntax import (
    Call,
    Expression,
    Name,
    Refusal,
    call,
    key,
    unquoted,
)

_WORDS = {"and": ":AND:", "or": ":OR:", "not": ":NOT:", "if": "IF", "then": "THEN", "else": "ELSE"}
_NAMESPACE = re.compile(r"^(std|isee)\.", re.IGNORECASE)
_REDUCTIONS = ("sum", "prod", "mean", "size", "min", "max")


def parse_xmile(text: str) -> Expression:
    """An equation, with its subscripts as they are written."""
    return parse(_words(tokenize(text, "xmile")), "xmile", _subscript)


def _words(tokens: Sequence[Token]) -> list[Token]:
    """Tells operators from names. Some converters leave the spaces in a function's name."""
    words: list[Token] = []
    for token in tokens:
        before = words[-1].kind if words else ""
        if token.kind != "name":
            words.append(token)
        elif token.text.lower() == "else" and [each.kind for each in words[-2:]] == ["IF", "THEN"]:
            words[-2:] = [Token("name", "IF_THEN_ELSE")]
        elif token.text.lower() in _WORDS:
            words.append(Token(_WORDS[token.text.lower()], token.text))
        elif token.text.lower() == "mod" and before in ("name", "number", ")", "]"):
            words.append(Token("MOD", token.text))
        elif before == "name":
            words[-1] = Token("name", f"{words[-1].text} {token.text}")
        else:
            words.append(Token("name", _NAMESPACE.sub("", token.text)))
    return words


def _subscript(tokens: Sequence[Token]) -> str | Expression:
    kinds = [token.kind for token in tokens]
    if kinds in (["name"], ["*"]):
        return tokens[0].text
    if kinds == ["*", ":", "name"]:
        return f"{tokens[2].text}!"
    if kinds == ["name", "*"] and tokens[0].text.endswith("."):
        return f"{tokens[0].text[:-1]}!"
    if not tokens or {":", "@"} & set(kinds):
        raise Refusal(f'has the subscript "{spelt(tokens)}"; use an element, a dimension or *')
    return parse(tokens, "xmile", _subscript)


@dataclass(frozen=True)
class Arrays:
    """Writes out the subscripts that XMILE leaves unsaid, or gives by number."""

    # By key: each dimension's elements, and each variable's dimensions.
    elements: Mapping[str, tuple[str, ...]]
    dimensions: Mapping[str, tuple[str, ...]]
    # The value of an element that an array does not have.
    invalid: float
    # What comes before the names of the equation's own module.
    prefix: str = ""

    def qualified(self, name: str) -> str:
        """A variable's whole name. One that begins with a full stop is the top model's."""
        plain = unquoted(name)
        whole = plain[1:] if plain.startswith(".") else self.prefix + plain
        return whole if key(whole) in self.dimensions else name

    def explicit(self, given: Expression, own: Sequence[str], summed: bool = False) -> Expression:
        """`own` are the dimensions of the equation's variable."""
        if isinstance(given, Name):
            return self._reference(given, own, summed)
        if not isinstance(given, Call):
            return given
        function, arguments = given.function, given.arguments
        if key(function.text) in _REDUCTIONS and len(arguments) == 1:
            # Alone, an array's name means all of it, even in an equation of its own dimensions.
            if _is_bare(arguments[0]):
                own = ()
            summed = True
        if key(self.qualified(function.text)) in self.dimensions:
            found = self._reference(function, own, False)
            function = found if isinstance(found, Name) else function
        return Call(function, tuple(self.explicit(each, own, summed) for each in arguments))

    def _reference(self, name: Name, own: Sequence[str], summed: bool) -> Expression:
        name = replace(name, text=self.qualified(name.text))
        dimensions = self.dimensions.get(key(name.text))
        if dimensions is None:
            dimension, _, element = map(key, name.text.partition("."))
            members = list(map(key, self.elements.get(dimension, ())))
            return members.index(element) + 1.0 if element in members else name
        given = name.subscripts
        if not given:
            if summed and set(map(key, own)) & set(map(key, dimensions)):
                raise Refusal(f'sums over "{name.text}" with no subscripts; write them, or *')
            given = ("*",) * len(dimensions) if summed else dimensions
        if len(given) != len(dimensions):
            return name
        subscripts: list[str | Expression] = []
        for subscript, dimension in zip(given, dimensions, strict=True):
            if subscript == "*":
                # Twice over one dimension is two sums.
                subscript = dimension + "!" * (1 + subscripts.count(f"{dimension}!"))
            elif isinstance(subscript, str) and not self._is_subscript(subscript, dimension):
                subscript = Name(subscript)
            subscripts.append(subscript)
        return self._by_number(name.text, subscripts, own)

    def _is_subscript(self, text: str, dimension: str) -> bool:
        members = map(key, self.elements.get(key(dimension), ()))
        return key(text.rstrip("!")) in (*self.elements, *members)

    def _by_number(
        self, variable: str, subscripts: Sequence[str | Expression], own: Sequence[str]
    ) -> Expression:
        """A subscript that is computed chooses among all the elements."""
        for at, subscript in enumerate(subscripts):
            if isinstance(subscript, str):
                continue
            members = self.elements[key(self.dimensions[key(variable)][at])]
            index = self.explicit(subscript, own)
            choices = [
                self._by_number(variable, [*subscripts[:at], each, *subscripts[at + 1 :]], own)
                for each in members
            ]
            return call("[]", index, self.invalid, *choices)
        return Name(variable, tuple(subscripts))


def _is_bare(expression: Expression) -> bool:
    return isinstance(expression, Name) and not expression.subscripts
