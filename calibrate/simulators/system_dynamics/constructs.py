"""Every function that is compiled, by format, and the reasons for refusing the others."""

from calibrate.simulators.system_dynamics import (
    arithmetic,
    arrays,
    delays,
    lookups,
    memory,
    pulses,
    stocks,
)
from calibrate.simulators.system_dynamics.scope import Construct
from calibrate.simulators.system_dynamics.syntax import Refusal, key

_FAMILIES = (arithmetic, arrays, delays, lookups, memory, pulses)
_VENSIM = {k: v for family in _FAMILIES for k, v in family.VENSIM.items()}
CONSTRUCTS: dict[str, dict[str, Construct]] = {
    "vensim": _VENSIM | stocks.VENSIM,
    # A file that was converted from Vensim may keep the functions that XMILE has no name for.
    "xmile": _VENSIM | {k: v for family in _FAMILIES for k, v in family.XMILE.items()},
}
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


def unsupported(function: str) -> Refusal:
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


def require_arguments(function: str, construct: Construct, count: int) -> None:
    if not construct.least <= count <= construct.most:
        allowed = " to ".join(map(str, dict.fromkeys([construct.least, construct.most])))
        what = "brackets" if function == "()" else shown(function)
        raise Refusal(f"gives {what} {count} argument{'s' * (count != 1)}; give {allowed}")
