"""Reads the outline of an XMILE file, such as Stella's: its variables, dimensions and settings."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from calibrate._core.errors import InputError
from calibrate._core.notices import Notice
from calibrate.settings import limits
from calibrate.simulators.system_dynamics import notice
from calibrate.simulators.system_dynamics.parsing import parse_xmile
from calibrate.simulators.system_dynamics.syntax import (
    Call,
    Equation,
    Expression,
    Macro,
    ModelFile,
    Name,
    Range,
    Refusal,
    Table,
    blamed,
    call,
    key,
    unquoted,
)
from calibrate.simulators.system_dynamics.xmile_document import (
    doubts,
    flattened,
    name_of,
    parse_xml,
    variables_of,
)

_KINDS = ("aux", "flow", "gf", "stock")
_REDUCTIONS = ("sum", "prod", "mean", "size", "min", "max")
_NOT_RUN = {
    "conveyor": "is a conveyor",
    "queue": "is a queue",
    "oven": "is an oven",
    "leak": "is a leak",
    "overflow": "is a queue's overflow",
    "multiplier": "converts its units",
}
_METHODS: dict[str, Any] = {"euler": "euler", "rk2": "heun", "rk4": "rk4"}


def read_xmile(name: str, text: str) -> ModelFile:
    """The model in a .xmile or .stmx file's text."""
    root = parse_xml(name, text)
    models = root.findall("model")
    model = next((each for each in models if not each.get("name")), models[0] if models else None)
    specs = None if model is None else [*model.findall("sim_specs"), *root.findall("sim_specs")]
    if model is None or not specs:
        raise InputError(f"{name}: it has no model or no run specs; save it again as XMILE")
    ranges = tuple(_dimension(name, each) for each in root.findall("dimensions/dim"))
    reader = _Variables(name, root, ranges, [*root.findall("behavior"), *model.findall("behavior")])
    equations = reader.read(flattened(name, root, model))
    method, on_method = _method(name, specs[0].get("method", "euler"))
    maker = " ".join(root.findtext(f"header/{tag}", "") for tag in ("vendor", "product")).lower()
    return ModelFile(
        name,
        "xmile",
        equations,
        ranges,
        tuple(map(reader.macro, root.findall("macro"))),
        _clock(name, specs[0]),
        specs[0].get("time_units", ""),
        method,
        has_controls="ventana" in maker,
        doubts=(*on_method, *doubts(name, root, maker, equations)),
    )


def _clock(name: str, specs: Element) -> dict[str, Expression]:
    clock = {}
    for control, tag in (("initial_time", "start"), ("final_time", "stop"), ("time_step", "dt")):
        with blamed(name, tag):
            clock[control] = parse_xmile(specs.findtext(tag, "1" if tag == "dt" else ""))
    if any(each.get("reciprocal", "").lower() == "true" for each in specs.findall("dt")):
        clock["time_step"] = call("/", 1.0, clock["time_step"])
    return clock | {"saveper": clock["time_step"]}


def _method(name: str, asked: str) -> tuple[Any, list[Notice]]:
    """A file may list several methods, the one that it prefers first."""
    methods = [each.strip().lower() for each in (asked or "euler").split(",")]
    if methods[0] in _METHODS:
        return _METHODS[methods[0]], []
    used = next((each for each in methods if each in _METHODS), "rk4")
    if used not in methods and methods[0] not in ("rk45", "gear"):
        raise InputError(f'{name}: it asks for integration by "{asked}"; choose Euler, RK2 or RK4')
    replaced = notice("integration_method_replaced", name, asked=methods[0], used=used)
    return _METHODS[used], [replaced]


def _dimension(file: str, node: Element) -> Range:
    name, size = node.get("name", ""), node.get("size", "").strip()
    members = tuple(each.get("name", "") for each in node.findall("elem"))
    if not members and not (size.isdecimal() and 0 < int(size) <= limits.PERIODS):
        raise InputError(
            f'{file}: the dimension "{name}" has no elements; list them, or give a size of 1 to '
            f"{limits.PERIODS:,}"
        )
    return Range(name, members or tuple(str(number + 1) for number in range(int(size))))


def _dimensions(node: Element) -> tuple[str, ...]:
    return tuple(each.get("name", "") for each in node.findall("dimensions/dim"))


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
            if isinstance(arguments[0], Name) and not arguments[0].subscripts:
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


class _Variables:
    """Turns the variables of a model or of a macro into equations."""

    def __init__(
        self, file: str, root: Element, ranges: Sequence[Range], behaviours: Sequence[Element]
    ) -> None:
        self.file, self.behaviours = file, behaviours
        self.elements = {key(each.name): each.members for each in ranges}
        self.tables: dict[str, Element] = {}
        stated = (each.get("invalid_index_value", "0") for each in root.iter("uses_arrays"))
        self.invalid = 0.0 if next(stated, "0").strip() == "0" else math.nan

    def read(self, nodes: Sequence[Element]) -> tuple[Equation, ...]:
        self.tables |= {key(name_of(each)): each for each in nodes if each.tag == "gf"}
        for node in nodes:
            with blamed(self.file, name_of(node)):
                kinds = (_NOT_RUN[each.tag] for each in node.iter() if each.tag in _NOT_RUN)
                if kind := next(kinds, "" if node.tag in _KINDS else f"is a <{node.tag}>"):
                    raise Refusal(
                        f"{kind}, which is not supported; rewrite it with plain stocks, flows and "
                        "auxiliaries"
                    )
                for dimension in _dimensions(node):
                    if key(dimension) not in self.elements:
                        raise Refusal(f'has the dimension "{dimension}", which is not defined')
        dimensions = {key(name_of(node)): _dimensions(node) for node in nodes}
        arrays, equations = Arrays(self.elements, dimensions, self.invalid), list[Equation]()
        for node in sorted(nodes, key=lambda node: _KINDS.index(node.tag)):
            with blamed(self.file, name_of(node)):
                equations += self._equations(node, replace(arrays, prefix=node.get("prefix", "")))
        return tuple(equations)

    def macro(self, node: Element) -> Macro:
        name, parameters = name_of(node), node.findall("parm")
        with blamed(self.file, name):
            if node.find("sim_specs") is not None:
                raise Refusal("is a macro with a clock of its own; write its result another way")
            names = tuple((each.text or "").strip() for each in parameters)
            defaults = {
                key(parameter): parse_xmile(each.attrib["default"])
                for parameter, each in zip(names, parameters, strict=True)
                if "default" in each.attrib
            }
            equations, value = self.read(variables_of(node)), parse_xmile(node.findtext("eqn", ""))
        if key(name) not in (key(each.name) for each in equations):
            equations = (Equation(name, value), *equations)
        elif not (isinstance(value, Name) and key(value.text) == key(name)):
            raise InputError(f'{self.file}: the macro "{name}" has a variable of its own name')
        return Macro(name, names, equations, defaults)

    def _equations(self, node: Element, arrays: Arrays) -> Iterator[Equation]:
        own = _dimensions(node)
        whole = Equation(name_of(node), None, own, unit=node.findtext("units", "").strip())
        texts = [each.text or "" for each in node.findall("eqn")] or [""]
        listed = []
        for element in node.findall("element"):
            listed.append(only := self._element(element.get("subscript", ""), own))
            text = element.findtext("eqn", texts[0])
            yield self._defined(replace(whole, only=only), text, [node, element], arrays)
        if len(texts) > 1:
            # Vensim exports one equation for each element, in order.
            elements = list(product(*(self.elements[key(each)] for each in own)))
            if len(texts) != len(elements):
                raise Refusal(f"has {len(texts)} equations for {len(elements)} elements")
            for only, text in zip(elements, texts, strict=True):
                yield self._defined(replace(whole, only=only), text, [node], arrays)
        elif texts[0].strip() or not listed:
            yield self._defined(replace(whole, excepted=tuple(listed)), texts[0], [node], arrays)

    def _element(self, text: str, own: Sequence[str]) -> tuple[str, ...]:
        given = [each.strip() for each in text.split(",")]
        if len(given) != len(own):
            raise Refusal(f'has the element "{text}" but {len(own)} dimensions')
        found = []
        for subscript, dimension in zip(given, own, strict=True):
            members = self.elements[key(dimension)]
            numbered = {str(at + 1): each for at, each in enumerate(members)}
            known = numbered | {key(each): each for each in members}
            if key(subscript) not in known:
                raise Refusal(f'has the element "{subscript}", which is not in {dimension}')
            found.append(known[key(subscript)])
        return tuple(found)

    def _defined(
        self, equation: Equation, text: str, nodes: Sequence[Element], arrays: Arrays
    ) -> Equation:
        """`nodes` are the variable, then its element if any, whose settings come first."""
        kind, own = nodes[0].tag, equation.subscripts
        graphs = [each for node in nodes for each in node.iter("gf") if each in (node, *node)]
        table = self._table(graphs[-1], arrays) if graphs else None
        if table and kind == "stock":
            raise Refusal("is a stock with a graphical function; move that to an auxiliary")
        if table and not text.strip():
            return replace(equation, expression=table)
        expression = arrays.explicit(parse_xmile(text), own)
        # Stella's form of ACTIVE INITIAL.
        starts = [each.text for node in nodes for each in node.findall("init_eqn")]
        if starts and starts[-1]:
            if table or kind == "stock":
                raise Refusal("has an initial equation beside its own; move it to an auxiliary")
            first = arrays.explicit(parse_xmile(starts[-1]), own)
            expression = call("active_initial", expression, first)
        places = [each for top in self.behaviours for each in (top, *top.findall(kind))]
        flags = [each for node in (*places, *nodes) for each in node.findall("non_negative")]
        non_negative = bool(flags) and (flags[-1].text or "").strip().lower() != "false"
        flows = tuple(
            tuple(
                _flow(each.text or "", own, arrays)
                for each in nodes[-1].findall(tag) or nodes[0].findall(tag)
            )
            for tag in ("inflow", "outflow")
            if kind == "stock"
        )
        return replace(
            equation,
            expression=expression,
            table=table,
            flows=flows,
            non_negative=non_negative and kind in ("stock", "flow"),
        )

    def _table(self, node: Element, arrays: Arrays) -> Table:
        if node.find("ypts") is None:
            node = self.tables.get(key(arrays.qualified(name_of(node))), node)
        kind: Any = node.get("type", "continuous").lower()
        if node.get("discrete", "").lower() == "true":
            kind = "discrete"
        if kind not in ("continuous", "extrapolate", "discrete"):
            raise Refusal(f'has a graphical function of the unknown type "{kind}"')
        try:
            y, x = _points(node.find("ypts")), _points(node.find("xpts"))
            scale = node.find("xscale")
            if not x and scale is not None:
                ends = float(scale.get("min", "")), float(scale.get("max", ""))
                x = tuple(np.linspace(*ends, len(y)).tolist())
        except ValueError:
            x = y = ()
        if not y or len(x) != len(y):
            raise Refusal("has a graphical function without one x for each y; enter it again")
        return Table(x, y, kind)


def _flow(text: str, own: Sequence[str], arrays: Arrays) -> Name:
    # A flow's name may be left unquoted here.
    is_name = key(arrays.qualified(text.strip())) in arrays.dimensions
    flow = Name(text.strip()) if is_name else parse_xmile(text)
    if not isinstance(flow := arrays.explicit(flow, own), Name):
        raise Refusal(f'has "{text.strip()}" as a flow; give that a name of its own')
    return flow


def _points(node: Element | None) -> tuple[float, ...]:
    if node is None:
        return ()
    pieces = (node.text or "").strip().split(node.get("sep", ",").strip() or None)
    return tuple(map(float, pieces[:-1] if pieces[-1:] == [""] else pieces))
