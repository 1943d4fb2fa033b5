"""Lookups, or graphical functions, and data variables, which look up a column by time."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from calibrate._core.arrays import Array, Floats
from calibrate.simulators.system_dynamics import notice
from calibrate.simulators.system_dynamics.graph import ROUND_OFF, Node, Variable, held
from calibrate.simulators.system_dynamics.scope import Construct, Scope
from calibrate.simulators.system_dynamics.syntax import Equation, Expression, Name, Refusal, Table

# Up to this many points, comparing with each is quicker than a search.
_SHORT = 16
# How a data variable is read between its times.
_BETWEEN_TIMES: dict[str, Any] = {
    "": "continuous",
    ":INTERPOLATE:": "continuous",
    ":HOLD BACKWARD:": "discrete",
    ":LOOK FORWARD:": "forward",
}


class Curve:
    """A table as straight pieces, the first and last of which run on beyond its ends."""

    def __init__(self, table: Table) -> None:
        order = np.argsort(table.x, kind="stable")
        x, y = np.array(table.x)[order], np.array(table.y)[order]
        widths = np.diff(x)
        inner = np.diff(y) / np.where(widths > 0, widths, np.inf)
        if table.kind in ("discrete", "forward"):
            inner = np.zeros_like(inner)
        ends = inner[[0, -1]] if table.kind == "extrapolate" and len(inner) else np.zeros(2)
        self.slopes = np.concatenate([ends[:1], inner, ends[1:]])
        self.x = np.append(x[0], x)
        self.y = np.append(y, y[-1]) if table.kind == "forward" else np.append(y[0], y)
        self.is_stepped = not self.slopes.any()
        # Where each piece after the first begins. Round-off must not move a jump by a step.
        self.edges = x
        if self.is_stepped:
            slack = ROUND_OFF * np.abs(x) + np.finfo(float).tiny
            self.edges = x + slack if table.kind == "forward" else x - slack

    def __call__(self, xp: Any, x: Array) -> Array:
        columns: tuple[Floats, ...] = self.x, self.y, self.slopes
        if xp is np or len(self.edges) > _SHORT:
            piece = xp.searchsorted(self.edges, x, side="right")
            found = [xp.asarray(column)[piece] for column in columns]
        else:
            found = [column[0] for column in columns]
            for piece, edge in enumerate(self.edges, 1):
                past = x >= edge
                pairs = zip(columns, found, strict=True)
                found = [xp.where(past, column[piece], old) for column, old in pairs]
        left, level, slope = found
        return level + slope * (x - left)


def look_up(scope: Scope, table: Table, x: Node) -> Node:
    if not np.isfinite([table.x, table.y]).all():
        raise Refusal("has a lookup with a point that is not a finite number; mend it")
    if (np.diff(table.x) < 0).any():
        scope.doubt(notice("lookup_out_of_order", scope.place))
    if len(set(table.x)) < len(set(zip(table.x, table.y, strict=True))):
        scope.doubt(notice("lookup_repeats_x", scope.place))
    return Node("lookup", x, value=Curve(table))


def _given(scope: Scope, lookup: Expression) -> Table:
    if isinstance(lookup, Table):
        return lookup
    found = scope.compiler.reference(lookup, scope) if isinstance(lookup, Name) else None
    if not (isinstance(found, Variable) and found.table):
        raise Refusal("has something else where a lookup is needed; name a lookup there")
    table: Table = found.table
    return table


def _read(kind: Any, scope: Scope, lookup: Expression, x: Expression) -> Node:
    table = _given(scope, lookup)
    return look_up(scope, replace(table, kind=kind or table.kind), scope.node(x))


def _inverted(scope: Scope, lookup: Expression, y: Expression) -> Node:
    table = _given(scope, lookup)
    rises = np.diff(table.y)
    if not ((rises > 0).all() or (rises < 0).all()):
        raise Refusal("uses LOOKUP INVERT on a lookup that turns or is level; invert it by hand")
    order = 1 if (rises > 0).all() else -1
    return look_up(scope, Table(table.y[::order], table.x[::order]), scope.node(y))


def column(scope: Scope, equation: Equation, times: Floats, values: Floats) -> Node:
    """A series over time, which stays level beyond both ends."""
    if equation.data not in _BETWEEN_TIMES:
        raise Refusal(f"is {equation.data} data; make it :INTERPOLATE: or :HOLD BACKWARD:")
    table = Table(tuple(times.tolist()), tuple(values.tolist()), _BETWEEN_TIMES[equation.data])
    series = look_up(scope, table, scope.time)
    return held(series) if scope.compiler.file.dialect == "vensim" else series


VENSIM = {
    "with_lookup": Construct(lambda scope, x, table: _read("", scope, table, x), 2, 2, lazy=True),
    "lookup_extrapolate": Construct(partial(_read, "extrapolate"), 2, 2, lazy=True),
    "lookup_forward": Construct(partial(_read, "forward"), 2, 2, lazy=True),
    "lookup_backward": Construct(partial(_read, "discrete"), 2, 2, lazy=True),
    "lookup_invert": Construct(_inverted, 2, 2, lazy=True),
}
XMILE = {"lookup": Construct(partial(_read, ""), 2, 2, lazy=True)}
