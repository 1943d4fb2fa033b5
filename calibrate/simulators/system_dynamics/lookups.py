"""Lookups, or graphical functions: continuous, extrapolating and discrete."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from calibrate._core.arrays import Array, Floats
from calibrate.simulators.system_dynamics.graph import Node, Variable
from calibrate.simulators.system_dynamics.operations import ROUND_OFF
from calibrate.simulators.system_dynamics.scope import Construct, Scope
from calibrate.simulators.system_dynamics.syntax import Expression, Name, Refusal, Table

# Up to this many points, comparing with each is quicker than a search.
_SHORT = 16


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
        side = (1 if table.kind == "forward" else -1) * self.is_stepped
        self.edges = x + side * (ROUND_OFF * np.abs(x) + np.finfo(float).tiny)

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
        scope.warn("reads a lookup whose x values do not rise. Its points are put in order.")
    if len(set(table.x)) < len(set(zip(table.x, table.y, strict=True))):
        scope.warn("reads a lookup with two points at one x. At that x it takes the later.")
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


VENSIM = {
    "with_lookup": Construct(lambda scope, x, table: _read("", scope, table, x), 2, 2, lazy=True),
    "lookup_extrapolate": Construct(partial(_read, "extrapolate"), 2, 2, lazy=True),
    "lookup_forward": Construct(partial(_read, "forward"), 2, 2, lazy=True),
    "lookup_backward": Construct(partial(_read, "discrete"), 2, 2, lazy=True),
    "lookup_invert": Construct(_inverted, 2, 2, lazy=True),
}
XMILE = {"lookup": Construct(partial(_read, ""), 2, 2, lazy=True)}
