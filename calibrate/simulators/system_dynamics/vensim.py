"""Reads the outline of a Vensim file: its equations, subscript ranges, macros and settings."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

from calibrate._core.errors import InputError
from calibrate._core.notices import Notice
from calibrate.settings import limits
from calibrate.simulators.system_dynamics import notice
from calibrate.simulators.system_dynamics.parsing import (
    COMMENT,
    QUOTED,
    Token,
    closing,
    parse,
    spelt,
    split,
    table,
    tokenize,
)
from calibrate.simulators.system_dynamics.syntax import (
    CONTROLS,
    Equation,
    Macro,
    ModelFile,
    Name,
    Range,
    Refusal,
    blamed,
    key,
    unquoted,
)

_ENTRY = re.compile(rf'((?:{QUOTED}|{COMMENT}|[^~|"{{])*+)(?:~([^~|]*)[^|]*)?\|', re.DOTALL)
# The fourth number of line 15 of the settings, which follow the sketch.
_METHOD = re.compile(r"^15:(?:-?\d+,){3}(\d+)", re.MULTILINE)
_METHODS: dict[str, Any] = {"1": "rk4", "3": "midpoint", "4": "midpoint", "5": "rk4"}
_DATA_KEYWORDS = (":INTERPOLATE:", ":HOLD BACKWARD:", ":LOOK FORWARD:", ":RAW:")
# Reality Check statements and strings have no part in a run.
_INERT = (":THE CONDITION:", ":TEST INPUT:", ":IS:")
_MALFORMED = "is not defined as Vensim would write it; check what comes before its equation"


def read_vensim(name: str, text: str) -> ModelFile:
    """The model in a .mdl file's text."""
    body, *sketch = re.split(r"\\+---///", text, maxsplit=1)
    equations: list[Equation] = []
    ranges, macros, bare = [], [], []
    header: Sequence[Token] = ()
    local: list[Equation] = []
    for tokens, unit in _entries(name, re.sub(r"\\[ \t]*\n\t*", "", body)):
        while tokens and tokens[0].kind in (":MACRO:", ":END OF MACRO:"):
            opens = tokens[0].kind == ":MACRO:"
            if opens == bool(header):
                raise InputError(f"{name}: its :MACRO: and :END OF MACRO: lines do not pair up")
            if not opens:
                macros.append(_macro(name, header, local))
            kinds = [token.kind for token in tokens]
            end = kinds.index(")") + 1 if opens and ")" in kinds else 1
            bare.append(spelt(tokens[:end]))
            header = tokens[:end] if opens else ()
            local = []
            tokens = tokens[end:]
        if not tokens or tokens[0].kind == "*" or any(each.kind in _INERT for each in tokens):
            continue
        bare.append(f"{_bare(tokens)} ~~|")
        with blamed(name, unquoted(tokens[0].text)):
            if len(tokens) > 1 and tokens[1].kind in (":", "<->"):
                ranges.append(_range(tokens))
            elif header:
                local.append(_equation(tokens, unit))
            else:
                equations.append(_equation(tokens, unit))
    if header:
        raise InputError(f"{name}: its last :MACRO: has no :END OF MACRO:; add that")
    units = {key(each.name): each.unit for each in equations}
    for control in CONTROLS[:3]:
        if control not in units:
            raise InputError(
                f"{name}: it has no {control.upper().replace('_', ' ')}; "
                "save the whole model again from Vensim, as text"
            )
    code = found[1] if (found := _METHOD.search("".join(sketch))) else "0"
    return ModelFile(
        name,
        "vensim",
        tuple(equations),
        tuple(ranges),
        tuple(macros),
        {each: Name(each if each in units else "time_step") for each in CONTROLS},
        units["time_step"],
        _METHODS.get(code, "euler"),
        doubts=_method_doubts(name, code),
        bare_text="\n".join(bare),
    )


def _method_doubts(name: str, code: str) -> tuple[Notice, ...]:
    if code in _METHODS:
        return (notice("runge_kutta_keeps_step", name),)
    return () if code == "0" else (notice("run_by_euler", name),)


def _entries(name: str, body: str) -> Iterator[tuple[list[Token], str]]:
    """Each equation's tokens and unit."""
    at = 0
    while found := _ENTRY.match(body, at):
        unit = (found[2] or "").partition("[")[0]
        yield tokenize(found[1], "vensim"), " ".join(unit.split())
        at = found.end()
    rest = tokenize(body[at:].strip("\x00\x1a \n"), "vensim")
    if any(token.kind != ":END OF MACRO:" for token in rest):
        raise InputError(
            f'{name}: the equation that begins "{spelt(rest)[:40]}" never ends; close its quotes '
            'and comments and end it with "~~|", or save the model again from Vensim'
        )
    yield rest, ""


def _bare(tokens: Sequence[Token]) -> str:
    """As PySD can read it: with no space after a sign, and no scale in a lookup."""
    words = (each.text if each.kind in ("name", "string") else each.text.upper() for each in tokens)
    text = re.sub(r"(?<=\( )\[ [^]]*\] (, )?", "", " ".join(words))
    return re.sub(
        r"(?i)\btabbed[ _]array\b", "TABBED ARRAY", re.sub(r"(?<=[-+]) (?=[\d.])", "", text)
    )


def _macro(file: str, header: Sequence[Token], equations: Sequence[Equation]) -> Macro:
    if len(header) < 4:
        raise InputError(f"{file}: a :MACRO: has no name or no arguments; give it both")
    with blamed(file, header[1].text):
        if any(token.kind == ":" for token in header):
            raise Refusal("is a macro with several outputs; write a macro for each")
        return Macro(header[1].text, _names(header[3:-1]), tuple(equations))


def _names(tokens: Sequence[Token]) -> tuple[str, ...]:
    """A list of names, in which `(a1-a3)` stands for three."""
    names: list[str] = []
    for item in split(tokens) if tokens else ():
        kinds = [token.kind for token in item]
        if kinds == ["name"]:
            names.append(item[0].text)
            continue
        if kinds != ["(", "name", "-", "name", ")"]:
            raise Refusal(_MALFORMED)
        first, last = (re.fullmatch(r"(.*?)(\d+)", item[at].text) for at in (1, 3))
        if not (first and last and key(first[1]) == key(last[1]) and int(first[2]) <= int(last[2])):
            raise Refusal(f"has the sequence {spelt(item)}; write it as in (age1-age9)")
        if int(last[2]) - int(first[2]) >= limits.PERIODS:
            raise Refusal(f"has over {limits.PERIODS:,} elements; use fewer")
        numbers = range(int(first[2]), int(last[2]) + 1)
        names += (f"{first[1]}{number:0{len(first[2])}}" for number in numbers)
    return tuple(names)


def _range(tokens: Sequence[Token]) -> Range:
    members, *mapped = split(tokens[2:], "->")
    if members and key(members[0].text).startswith("get_") and members[-1].kind == ")":
        raise Refusal(
            f"reads another file with {members[0].text.upper()}, which a results folder could not "
            "keep; list its elements in the model"
        )
    if not members:
        raise Refusal("has no elements; list them")
    maps: list[tuple[str, tuple[str, ...]]] = []
    if tokens[1].kind == "<->":
        maps.append((members[0].text, ()))
    for target in split(mapped[0]) if mapped else ():
        if len(target) > 4 and target[0].kind == "(" and target[2].kind == ":":
            maps.append((target[1].text, _names(target[3:-1])))
        else:
            maps += ((name, ()) for name in _names(target))
    return Range(tokens[0].text, _names(members), tuple(maps))


def _equation(tokens: Sequence[Token], unit: str) -> Equation:
    if tokens[0].kind != "name":
        raise Refusal(_MALFORMED)
    name, rest = unquoted(tokens[0].text), tokens[1:]
    lists, data = [], ""
    while rest and rest[0].kind in ("[", ":EXCEPT:", ",", *_DATA_KEYWORDS):
        end = closing(rest, 0) if rest[0].kind == "[" else 0
        if end:
            lists.append(_names(rest[1:end]))
        if rest[0].kind in _DATA_KEYWORDS:
            data = rest[0].kind
        rest = rest[end + 1 :]
    if not rest or rest[0].kind == ":=":
        data = data or _DATA_KEYWORDS[0]
    if not rest:
        expression = None
    elif rest[0].kind in ("=", "==", ":="):
        expression = parse(rest[1:], "vensim")
    elif rest[0].kind == "(" and closing(rest, 0) == len(rest) - 1:
        from_file = rest[1].kind == "name"
        expression = parse(rest[1:-1], "vensim") if from_file else table(rest[1:-1])
    else:
        raise Refusal(_MALFORMED)
    subscripts, *excepted = lists or [()]
    return Equation(name, expression, subscripts, tuple(excepted), unit=unit, data=data)
