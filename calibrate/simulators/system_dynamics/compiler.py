"""Compiles a model file's equations into a graph, one scalar variable for each element."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from calibrate._core.errors import InputError, unknown
from calibrate._core.words import counted
from calibrate.simulators.system_dynamics import (
    arithmetic,
    functions_of_time,
    lookups,
    notice,
    stocks,
)
from calibrate.simulators.system_dynamics.graph import (
    Backend,
    Node,
    State,
    Variable,
    apply,
    evaluate,
    in_order,
    number,
)
from calibrate.simulators.system_dynamics.parsing import MISSING
from calibrate.simulators.system_dynamics.scope import Construct, Scope
from calibrate.simulators.system_dynamics.subscripts import MOST_ELEMENTS, Elements, Ranges
from calibrate.simulators.system_dynamics.syntax import (
    CONTROLS,
    Call,
    Equation,
    Expression,
    Macro,
    ModelFile,
    Name,
    Numbers,
    Refusal,
    Request,
    Table,
    blamed,
    initial_name,
    key,
)

_SHARED = arithmetic.VENSIM | functions_of_time.VENSIM | lookups.VENSIM
# Every function that is compiled, by format.
CONSTRUCTS: dict[str, dict[str, Construct]] = {
    "vensim": _SHARED | stocks.VENSIM,
    # A file that was converted from Vensim may keep the functions that XMILE has no name for.
    "xmile": _SHARED | arithmetic.XMILE | functions_of_time.XMILE | lookups.XMILE,
}
_CLOCK = {"dt": "time_step", "starttime": "initial_time", "stoptime": "final_time"}
# Vensim's functions that are not compiled, and that PySD runs as the manual describes them.
LEFT_TO_PYSD = (
    "allocate_available",
    "allocate_by_priority",
    "invert_matrix",
    "random_0_1",
    "random_exponential",
    "random_normal",
    "random_uniform",
    "vector_rank",
    "vector_reorder",
    "vector_select",
    "vector_sort_order",
)


def shown(function: str) -> str:
    """A function's name as the manuals print it."""
    return key(function).upper().replace("_", " ")


def _unsupported(function: str) -> Refusal:
    name = key(function)
    if name == "a_function_of":
        return Refusal("has no equation; give it one")
    if name.startswith(("get_xls", "get_direct", "get_123", "get_vdf")):
        remedy = "put its numbers in the model"
        if name.endswith("data"):
            remedy = "give the data a column for it, and list it in the study's inputs"
        return Refusal(
            f"reads another file with {shown(name)}, which a results folder could not keep; "
            f"{remedy}"
        )
    return Refusal(
        f"uses {shown(name)}, which is not a supported function, nor a lookup or a macro of this "
        "file; write it another way"
    )


class Compiler:
    """Declares every variable at once. Each is compiled when its `definition` is asked for."""

    def __init__(self, file: ModelFile, request: Request) -> None:
        self.file, self.request, self.ranges = file, request, Ranges(file)
        self.time = Node("time")
        self.variables: dict[str, dict[Elements, Variable]] = {}
        self.equations: dict[Variable, Equation] = {}
        self.parameters: dict[str, float] = {}
        self.structural: dict[str, float] = {}
        self.foreign: dict[str, str] = {}
        self.stocks: list[stocks.Stock] = []
        self.uniflows: set[Node] = set()
        self.doubts = list(file.doubts)
        self.put_off: list[Callable[[], object]] = []
        # The initial values that parameters have replaced, until their defaults are worked out.
        self._replaced: dict[str, Node] = {}
        self._macros = {key(each.name): each for each in file.macros}
        for equation in file.equations:
            with blamed(file.name, equation.name):
                self._declare_elements(equation)
        self.clock = {name: self._control(name) for name in CONTROLS}

    @cached_property
    def start(self) -> float:
        return self._steady("initial_time")

    @cached_property
    def step(self) -> float:
        step = self._steady("time_step") / 2.0**self.request.halvings
        if not 0 < step < math.inf:
            raise InputError(f"{self.file.name}: its time step is {step:g}; use a step above 0")
        own = self.variables.get("time_step", {}) if self.file.has_controls else {}
        for variable in (self.clock["time_step"], *own.values()):
            # A variable of its own, so that what is worked out from the step is no parameter.
            variable.arguments = (number(step),)
        return step

    def is_control(self, equation: Equation) -> bool:
        return self.file.has_controls and key(equation.name) in CONTROLS

    def at_start(self, node: Node, *, structural: bool) -> float:
        nodes = in_order([node], "start")
        known = {self.time: self.start} if self.time in nodes else {}
        values = {
            each.value: self.request.values.get(each.value, self._default(each.value))
            for each in nodes
            if each.op == "parameter"
        }
        if structural:
            self.structural |= values
        with np.errstate(all="ignore"):
            unknowns = (each for each in nodes if each is not self.time)
            return float(evaluate(unknowns, "start", known, values, Backend())[node])

    def node(self, expression: Expression, scope: Scope) -> Node:
        if isinstance(expression, Call):
            return self._call(expression, scope)
        if isinstance(expression, Name):
            found = self.reference(expression, scope)
            if isinstance(found, Variable) and found.is_lookup:
                raise Refusal(f'uses the lookup "{expression.text}" with no input; give it one')
            if found is scope.variable and scope.previous:
                return scope.previous
            return found
        if isinstance(expression, Table | Numbers):
            raise Refusal("has a list of numbers where one is needed; mend its equation")
        if expression == MISSING:
            scope.doubt(notice("missing_value_used", scope.place, value=MISSING))
        return number(expression)

    def reference(self, name: Name, scope: Scope) -> Node:
        """What a name stands for: a variable, or failing that a subscript or a built-in value."""
        found, subscripts = key(name.text), tuple(map(str, name.subscripts))
        if found in scope.local and not subscripts:
            return scope.local[found]
        if scope.macros and found not in self.variables:
            # Vensim marks the model's own variables in a macro with a dollar sign.
            found = key(found.removesuffix("$"))
        if found in self.variables:
            elements = tuple(self.ranges.element(each, scope.binding) for each in subscripts)
            if elements not in self.variables[found]:
                raise Refusal(
                    f'uses "{self._label(name.text, elements)}", which has no equation; '
                    "check its subscripts"
                )
            return self.variables[found][elements]
        if found.rstrip("!") in self.ranges.members or found in self.ranges.names:
            return number(self.ranges.position(name.text, scope.binding))
        if found == "time":
            return self.time
        control = _CLOCK.get(found, found)
        if self.file.dialect == "xmile" and control in CONTROLS:
            return self.clock[control]
        if (construct := CONSTRUCTS[self.file.dialect].get(found)) and not construct.most:
            return construct.build(scope)
        names = {each.name for each in self.file.equations}
        raise Refusal(f"uses an {unknown('variable', name.text, names)}"[:200])

    def _call(self, call: Call, scope: Scope) -> Node:
        name, arguments = key(call.function.text), call.arguments
        if name in self._macros:
            return self._expand(self._macros[name], arguments, scope)
        construct = CONSTRUCTS[self.file.dialect].get(name)
        own = scope.local.get(name) or next(iter(self.variables.get(name, {}).values()), None)
        if isinstance(own, Variable) and (own.table or not construct):
            lookup = self.reference(call.function, scope)
            assert isinstance(lookup, Variable)
            if lookup.table and len(arguments) == 1:
                return lookups.look_up(scope, lookup.table, scope.node(arguments[0]))
            # If it is a lookup in another file, its own equation says so.
            lookup.needs("step")
            raise Refusal(f'calls "{call.function.text}", which is no lookup of one input')
        if construct:
            if not construct.least <= len(arguments) <= construct.most:
                allowed = " to ".join(map(str, dict.fromkeys([construct.least, construct.most])))
                what = "brackets" if name == "()" else shown(name)
                raise Refusal(f"gives {what} {counted(len(arguments), 'argument')}; give {allowed}")
            return construct.build(
                scope, *(arguments if construct.lazy else map(scope.node, arguments))
            )
        if not arguments and (name == "time" or name in _CLOCK):
            return scope.node(call.function)
        if name in LEFT_TO_PYSD and self.file.dialect == "vensim":
            self.foreign[scope.variable.name] = shown(name)
            return Node("held", number(math.nan))
        raise _unsupported(name)

    def _expand(self, macro: Macro, arguments: Sequence[Expression], scope: Scope) -> Node:
        """The value of a macro's call, which gets its own copy of the variables and stocks."""
        name, parameters = key(macro.name), list(map(key, macro.parameters))
        called = f"calls the macro {macro.name.upper()}"
        if name in scope.macros:
            raise Refusal(f"{called}, which calls itself; write it without recursion")
        missing = [each for each in parameters[len(arguments) :] if each not in macro.defaults]
        if missing or len(arguments) > len(parameters):
            raise Refusal(f"{called} with {len(arguments)} arguments; give it {len(parameters)}")
        local: dict[str, Node] = {}
        inner = replace(scope, local=local, macros=(*scope.macros, name), previous=None)
        for parameter, given in zip(parameters, arguments, strict=False):
            # By reference, since an argument may be a lookup.
            if isinstance(given, Name):
                local[parameter] = self.reference(given, scope)
            else:
                local[parameter] = scope.node(given)
        for parameter in parameters[len(arguments) :]:
            local[parameter] = inner.node(macro.defaults[parameter])
        for equation in macro.equations:
            if equation.subscripts or key(equation.name) in local:
                raise Refusal(f'{called}, whose "{equation.name}" is an array or is defined twice')
            local[key(equation.name)] = self._declare(
                scope.variable.name, equation, partial(replace, inner)
            )
        if name not in local:
            raise Refusal(f"{called}, which has no equation of its own name; add one")
        return local[name]

    def _label(self, name: str, elements: Elements) -> str:
        listed = ",".join(self.ranges.names[each] for each in elements)
        return f"{name}[{listed}]" if elements else name

    def _declare_elements(self, equation: Equation) -> None:
        own = self.variables.setdefault(key(equation.name), {})
        # All its elements go by the first spelling of its name.
        name = self.equations[next(iter(own.values()))].name if own else equation.name
        defined, listed = self.ranges.defined_by(equation), equation.expression
        numbers = self._by_element(equation, listed) if isinstance(listed, Numbers) else {}
        if len(self.equations) + len(defined) > MOST_ELEMENTS:
            raise Refusal(f"takes the model past {MOST_ELEMENTS:,} elements; use fewer")
        for elements, binding in defined:
            label = self.request.spelling(self._label(name, elements))
            if elements in own:
                which = f" for {label}" if elements else ""
                raise Refusal(f"has two equations{which}; keep one")
            if own and len(elements) != len(next(iter(own))):
                raise Refusal("has equations with different numbers of subscripts; mend them")
            single = replace(equation, name=name, expression=numbers.get(elements, listed))
            variable = self._declare(label, single, partial(Scope, self, binding=binding))
            own[elements] = variable
            self.equations[variable] = single

    def _by_element(self, equation: Equation, listed: Numbers) -> dict[Elements, float]:
        """The list may hold numbers for the excepted elements, or leave them out."""
        for each in (replace(equation, excepted=()), equation):
            places = [elements for elements, _ in self.ranges.defined_by(each)]
            if len(places) == len(listed.values):
                return dict(zip(places, listed.values, strict=True))
        raise Refusal(f"has {len(listed.values)} numbers for {len(places)} elements; mend it")

    def _declare(self, label: str, equation: Equation, scope_of: Callable[..., Scope]) -> Variable:
        begun = False

        def define(variable: Variable) -> Node:
            nonlocal begun
            with blamed(self.file.name, label):
                if begun:
                    raise Refusal(
                        "sets the time step or a delay's order, and depends on it too; "
                        "make it a constant"
                    )
                begun = True
                return self._define(equation, scope_of(variable=variable))

        variable = Variable(label, define)
        variable.is_lookup = isinstance(equation.expression, Table)
        variable.table = equation.expression if variable.is_lookup else equation.table
        return variable

    def _define(self, equation: Equation, scope: Scope) -> Node:
        variable, expression = scope.variable, equation.expression
        if variable.name in self.request.inputs and not scope.macros:
            return lookups.column(scope, equation, *self.request.inputs[variable.name])
        if expression is None:
            raise Refusal(
                "is a data variable; give the data a column for it, and add "
                f'inputs = ["{variable.name}"]'
            )
        if equation.data and self.request.inputs:
            scope.doubt(notice("data_equation_at_each_step", scope.place))
        if equation.flows:
            stock = stocks.stock(scope, equation, self._initial(scope, expression))
            self.stocks.append(stock)
            return stock.state
        if is_stock(equation) and isinstance(expression, Call):
            rate, start = expression.arguments
            return stocks.integral(scope.node(rate), self._initial(scope, start))
        node = scope.node(expression)
        if equation.table:
            node = lookups.look_up(scope, equation.table, node)
        if node.op == "number" and not (scope.macros or self.is_control(equation)):
            node = self._parameter(variable.name, node.value)
        if equation.non_negative:
            self.uniflows.add(variable)
            return apply("maximum", node, 0.0)
        return node

    def _initial(self, scope: Scope, expression: Expression) -> Node:
        """A parameter if it is a plain number, or if the study asks for one."""
        node, name = scope.node(expression), initial_name(scope.variable.name)
        if scope.macros or not (node.op == "number" or self.request.asks_for(name)):
            return node
        name = self.request.spelling(name)
        if node.op == "number":
            return self._parameter(name, node.value)
        self._replaced[name] = node
        self.put_off.append(lambda: self._default(name))
        return self._parameter(name, math.nan)

    def _default(self, name: str) -> float:
        if name in self._replaced:
            self.parameters[name] = self.at_start(self._replaced.pop(name), structural=False)
        return self.parameters[name]

    def _parameter(self, name: str, value: float) -> Node:
        self.parameters[name] = float(value)
        return Node("parameter", value=name)

    def _control(self, name: str) -> Variable:
        def define(variable: Variable) -> Node:
            with blamed(self.file.name, variable.name):
                return Scope(self, variable).node(self.file.clock[name])

        return Variable(shown(name), define)

    def moves(self, node: Node) -> bool:
        nodes = in_order([node], "step")
        return any(
            each is self.time or (isinstance(each, State) and each.updates) for each in nodes
        )

    def _steady(self, control: str) -> float:
        if self.moves(self.clock[control]):
            raise InputError(
                f'{self.file.name}: "{shown(control)}" changes during the run; make it a constant'
            )
        return self.at_start(self.clock[control], structural=True)


def is_stock(equation: Equation) -> bool:
    given = equation.expression
    if isinstance(given, Call) and key(given.function.text) == "integ":
        return len(given.arguments) == 2
    return bool(equation.flows)
