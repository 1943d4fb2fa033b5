"""Stocks, and the limits that keep an XMILE stock from giving more than it holds."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import NamedTuple

from calibrate.simulators.system_dynamics import notice
from calibrate.simulators.system_dynamics.graph import (
    Node,
    Phase,
    State,
    Variable,
    apply,
    held,
    number,
    upstream,
)
from calibrate.simulators.system_dynamics.scope import Scope, pure
from calibrate.simulators.system_dynamics.syntax import Equation


class Stock(NamedTuple):
    """An XMILE stock, with its outflows in order of priority."""

    scope: Scope
    state: State
    inflows: Sequence[Node]
    outflows: Sequence[Node]


def integral(rate: Node, initial: Node) -> Node:
    state = State(initial)
    state.rate = rate
    return state


def stock(scope: Scope, equation: Equation, initial: Node) -> Stock:
    inflows, outflows = (list(map(scope.node, each)) for each in equation.flows)
    state = State(initial, non_negative=equation.non_negative)
    state.rate = reduce(Node.__sub__, outflows, reduce(Node.__add__, inflows, number(0.0)))
    return Stock(scope, state, inflows, outflows)


def limit_flows(stocks: Sequence[Stock], uniflows: set[Node]) -> None:
    """Cuts each flow that drains a non-negative stock to what is left in it, with its inflows.

    So the stock at the flow's other end gets only what was given. A flow that drains or fills
    several stocks conserves nothing, and is left alone: the stock then merely stops at 0.
    """
    drains = Counter(flow for each in stocks for flow in each.outflows)
    fills = Counter(flow for each in stocks for flow in each.inflows)
    wanted = {flow: flow.definition for flow in (*drains, *fills) if isinstance(flow, Variable)}
    guarded = [_in_priority(each) for each in stocks if each.state.non_negative]
    for each in guarded:
        # An inflow that runs backwards takes from it, and gives to the stock at its other end.
        earlier = [flow for flow in each.inflows if flow in uniflows]
        for flow in each.inflows:
            if flow in uniflows:
                continue
            if fills[flow] == drains[flow] == 1 and isinstance(flow, Variable):
                _limit(flow, "maximum", 0.0 - _left(each, flow, earlier, [], wanted))
            earlier.append(flow)
    for each in guarded:
        for at, flow in enumerate(each.outflows):
            if drains[flow] == 1 and isinstance(flow, Variable):
                _limit(flow, "minimum", _left(each, flow, each.inflows, each.outflows[:at], wanted))


def _in_priority(stock: Stock) -> Stock:
    """An outflow that is worked out from another must come after it."""
    ordered: list[Node] = []
    for flow in stock.outflows:
        needed = upstream([flow], lambda node: node.needs("step"))
        ordered += (each for each in needed if each in stock.outflows and each not in ordered)
    return stock._replace(outflows=ordered)


def _left(
    stock: Stock,
    flow: Node,
    gains: Sequence[Node],
    losses: Sequence[Node],
    wanted: Mapping[Variable, Node],
) -> Node:
    """The most that `flow` can take after the others. `wanted` are the flows before any limit."""
    # Held, so that each slope of a Runge-Kutta step is within what the stock began it with.
    left = held(stock.state) / stock.scope.step
    for others, sign in ((gains, 1.0), (losses, -1.0)):
        for other in others:
            if not _needs(other, flow, "step"):
                left = left + other * sign
                continue
            stock.scope.doubt(notice("flows_depend_on_each_other", stock.scope.place))
            # The most that it could take is still set aside.
            if isinstance(other, Variable) and not _needs(wanted[other], flow, "step"):
                left = left + apply("minimum", wanted[other] * sign, 0.0)
    return apply("maximum", left, 0.0)


def _limit(flow: Variable, op: str, bound: Node) -> None:
    limited = apply(op, flow.definition, bound)
    if _needs(bound, flow, "start"):
        limited = Node("phased", limited, flow.definition)
    flow.arguments = (limited,)


def _needs(node: Node, other: Node, phase: Phase) -> bool:
    return other in upstream([node], lambda each: each.needs(phase))


VENSIM = {"integ": pure(integral, 2)}
