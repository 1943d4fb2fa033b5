"""Functions of whole arrays, each written out over the elements."""

import math
from collections.abc import Iterator, Sequence
from functools import partial, reduce
from itertools import chain, product

from calibrate.simulators.system_dynamics.graph import Node, apply, choose, number
from calibrate.simulators.system_dynamics.scope import Construct, Scope
from calibrate.simulators.system_dynamics.subscripts import MOST_ELEMENTS
from calibrate.simulators.system_dynamics.syntax import Call, Expression, Name, Refusal, key

_REDUCTIONS = ("sum", "prod", "vmin", "vmax", "min", "max", "mean", "size")


def _marked(expression: Expression) -> Iterator[list[str]]:
    """Each name's subscripts with a "!", but for those that belong to a sum further in."""
    if isinstance(expression, Name):
        words = *expression.subscripts, expression.text
        yield [each for each in words if isinstance(each, str) and each.endswith("!")]
    elif isinstance(expression, Call) and not (
        key(expression.function.text) in _REDUCTIONS and len(expression.arguments) == 1
    ):
        for each in (expression.function, *expression.arguments):
            yield from _marked(each)


def _terms(scope: Scope, arguments: Sequence[Expression]) -> list[Node]:
    if len(arguments) > 1:
        return list(map(scope.node, arguments))
    marked = list(_marked(arguments[0]))
    axes = {
        key(name := each.rstrip("!")) + each[len(name) :]: scope.compiler.ranges.covered(name)
        for each in chain(*marked)
    }
    if scope.compiler.file.dialect == "xmile" and len(axes) > max(map(len, marked), default=0):
        # Their elements might be paired by position, or each with each.
        raise Refusal("sums over arrays of different dimensions; give their product a variable")
    if math.prod(map(len, axes.values())) > MOST_ELEMENTS:
        raise Refusal(f"sums over more than {MOST_ELEMENTS:,} elements; use fewer")
    return [
        scope.at(dict(zip(axes, elements, strict=True))).node(arguments[0])
        for elements in product(*axes.values())
    ]


def _reduced(op: str, scope: Scope, *arguments: Expression) -> Node:
    return reduce(partial(apply, op), _terms(scope, arguments))


def _mean(scope: Scope, *arguments: Expression) -> Node:
    terms = _terms(scope, arguments)
    return reduce(Node.__add__, terms) / len(terms)


def _count(scope: Scope, given: Expression) -> Node:
    members = scope.compiler.ranges.members
    if isinstance(given, Name) and key(given.text) in members:
        return number(len(members[key(given.text)]))
    if not any(_marked(given)):
        raise Refusal("counts the elements of something that has none; name a range")
    return number(len(_terms(scope, [given])))


def _numbered(scope: Scope, index: Expression, otherwise: Expression, *choices: Expression) -> Node:
    """The choice whose number, from 1, is the index."""
    position, found = apply("floor", scope.node(index)), scope.node(otherwise)
    if position.op == "number":
        inside = 1 <= position.value <= len(choices)
        return scope.node(choices[int(position.value) - 1]) if inside else found
    for at, choice in enumerate(choices, 1):
        found = choose(apply("equal", position, at), scope.node(choice), found)
    return found


def _element_map(scope: Scope, first: Expression, offset: Expression) -> Node:
    """The element that lies `offset` further on. Outside the array, the run fails."""
    compiler = scope.compiler
    if not (isinstance(first, Name) and first.subscripts):
        raise Refusal("uses VECTOR ELM MAP on no array; name one of an array's elements")
    start, own = compiler.reference(first, scope), compiler.variables[key(first.text)]
    families = [compiler.ranges.family(each) for each in zip(*own, strict=True)]
    elements = list(product(*families))
    at = next(at for at, each in enumerate(elements) if own.get(each) is start)
    choices = [Name(first.text, each) if each in own else math.nan for each in elements]
    return _numbered(scope, Call(Name("+"), (offset, at + 1.0)), math.nan, *choices)


def _reduction(op: str, most: int = 1) -> Construct:
    return Construct(partial(_reduced, op), 1, most, lazy=True)


VENSIM = {
    "sum": _reduction("add"),
    "prod": _reduction("multiply"),
    "vmin": _reduction("minimum"),
    "vmax": _reduction("maximum"),
    "elmcount": Construct(_count, 1, 1, lazy=True),
    "vector_elm_map": Construct(_element_map, 2, 2, lazy=True),
}
XMILE = {
    "sum": _reduction("add", MOST_ELEMENTS),
    "prod": _reduction("multiply", MOST_ELEMENTS),
    "min": _reduction("minimum", MOST_ELEMENTS),
    "max": _reduction("maximum", MOST_ELEMENTS),
    "mean": Construct(_mean, 1, MOST_ELEMENTS, lazy=True),
    "size": Construct(_count, 1, 1, lazy=True),
    "[]": Construct(_numbered, 3, MOST_ELEMENTS, lazy=True),
}
