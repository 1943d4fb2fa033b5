"""Operators, conditions, mathematical functions, and functions of whole arrays.

An array's function is written out over its elements.
"""

import math
from collections.abc import Iterator, Sequence
from functools import partial, reduce
from itertools import chain, product

from calibrate.simulators.system_dynamics.graph import (
    FUNCTIONS,
    Node,
    Operand,
    apply,
    choose,
    gate,
    number,
)
from calibrate.simulators.system_dynamics.scope import Construct, Scope, pure
from calibrate.simulators.system_dynamics.subscripts import MOST_ELEMENTS
from calibrate.simulators.system_dynamics.syntax import Call, Expression, Name, Refusal, key

# Vensim's XIDZ and ZIDZ take a divisor below this for 0.
_SMALL = math.nextafter(1e-6, 0)
_REDUCTIONS = ("sum", "prod", "vmin", "vmax", "min", "max", "mean", "size")
_true = partial(apply, "true")


def divide_or(top: Node, bottom: Node, otherwise: Operand = 0.0, small: float = _SMALL) -> Node:
    """Vensim's XIDZ. With `small` at 0, Stella's SAFEDIV."""
    return choose(apply("within", bottom, small), otherwise, top / bottom)


def remainder(x: Node, divisor: Node, rounding: str = "floor") -> Node:
    whole = divisor * apply(rounding, x / divisor)
    return choose(apply("equal", x, whole), 0.0, x - whole)


def _off_zero(x: Node) -> Node:
    """A root's slope at 0 is infinite, and would make every gradient NaN."""
    return gate(1 - apply("within", x, 0.0), x)


def _power(base: Node, exponent: Node) -> Node:
    if exponent.op == "number" and exponent.value == 2:
        return base * base
    return apply("power", _off_zero(base), exponent)


def _quantum(x: Node, size: Node) -> Node:
    return choose(size > 0.0, size * apply("truncate", x / size), x)


def _modulo(x: Node, divisor: Node) -> Node:
    """It has the sign of x. The manual leaves a divisor of 0 or less in doubt, so that fails."""
    return choose(divisor > 0.0, remainder(x, divisor, "truncate"), math.nan)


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
    axes = {}
    for each in chain(*marked):
        name = each.rstrip("!")
        axes[key(name) + each.removeprefix(name)] = scope.compiler.ranges.covered(name)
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
    "()": pure(lambda x: x, 1),
    "+": pure(Node.__add__, 2),
    "-": pure(Node.__sub__, 2),
    "*": pure(Node.__mul__, 2),
    "/": pure(Node.__truediv__, 2),
    "^": pure(_power, 2),
    "(negative)": pure(lambda x: 0.0 - x, 1),
    "=": pure(partial(apply, "equal"), 2),
    "<>": pure(lambda a, b: 1 - apply("equal", a, b), 2),
    "<": pure(Node.__lt__, 2),
    ">": pure(Node.__gt__, 2),
    "<=": pure(lambda a, b: 1 - (a > b), 2),
    ">=": pure(lambda a, b: 1 - (a < b), 2),
    "(and)": pure(lambda a, b: _true(a) * _true(b), 2),
    "(or)": pure(lambda a, b: apply("maximum", _true(a), _true(b)), 2),
    "(not)": pure(lambda x: 1 - _true(x), 1),
    "if_then_else": pure(choose, 3),
    **{name: pure(partial(apply, name), 1) for name in FUNCTIONS},
    "sqrt": pure(lambda x: apply("sqrt", _off_zero(x)), 1),
    "pi": pure(lambda: number(math.pi), 0),
    "ln": pure(partial(apply, "log"), 1),
    "log": pure(lambda x, base: apply("log", x) / apply("log", base), 2),
    "power": pure(_power, 2),
    "xidz": pure(divide_or, 3),
    "zidz": pure(divide_or, 2),
    "integer": pure(partial(apply, "truncate"), 1),
    "quantum": pure(_quantum, 2),
    "modulo": pure(_modulo, 2),
    "min": pure(partial(apply, "minimum"), 2),
    "max": pure(partial(apply, "maximum"), 2),
    # Outside a game, the value is that of the equation.
    "game": pure(lambda x: x, 1),
    "sum": _reduction("add"),
    "prod": _reduction("multiply"),
    "vmin": _reduction("minimum"),
    "vmax": _reduction("maximum"),
    "elmcount": Construct(_count, 1, 1, lazy=True),
    "vector_elm_map": Construct(_element_map, 2, 2, lazy=True),
}
XMILE = {
    # INT and MOD round down, where Vensim's INTEGER and MODULO round towards 0.
    "int": pure(partial(apply, "floor"), 1),
    "%": pure(remainder, 2),
    "mod": pure(remainder, 2),
    "log10": pure(partial(apply, "log10"), 1),
    "safediv": pure(partial(divide_or, small=0.0), 2, 3),
    "inf": pure(lambda: number(math.inf), 0),
    "sum": _reduction("add", MOST_ELEMENTS),
    "prod": _reduction("multiply", MOST_ELEMENTS),
    "min": _reduction("minimum", MOST_ELEMENTS),
    "max": _reduction("maximum", MOST_ELEMENTS),
    "mean": Construct(_mean, 1, MOST_ELEMENTS, lazy=True),
    "size": Construct(_count, 1, 1, lazy=True),
    "[]": Construct(_numbered, 3, MOST_ELEMENTS, lazy=True),
}
