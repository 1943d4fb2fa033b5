"""Warnings for an XMILE file whose own program may give other numbers than the specification."""

from collections.abc import Callable, Iterator, Sequence
from xml.etree.ElementTree import Element

from calibrate.simulators.system_dynamics.syntax import Call, Equation, key, parts

_COMPARISONS = ("=", "<>", "<", ">", "<=", ">=")


def doubts(name: str, root: Element, maker: str, equations: Sequence[Equation]) -> Iterator[str]:
    """`maker` is the vendor and the product, in lower case."""

    def having(test: Callable[[Call], bool]) -> str:
        return ", ".join(
            dict.fromkeys(
                f'"{equation.name}"'
                for equation in equations
                for part in parts(equation.expression)
                if isinstance(part, Call) and test(part)
            )
        )

    if "xmutil" in maker:
        yield (
            f"{name} was converted from Vensim by xmutil, which can drop parts of equations, such "
            "as ACTIVE INITIAL. Use the .mdl file if you have it."
        )
    elif "ventana" in maker and root.find("sim_specs[@method='RK4']") is not None:
        yield (
            f"{name} asks for RK4, which Vensim's export writes even for a model that it runs by "
            "Euler's method. Use the .mdl file if you have it."
        )
    if "ventana" in maker and (rounded := having(_rounds)):
        yield (
            f"{name} came from Vensim, which rounds negative numbers towards 0. In {rounded}, INT "
            "and MOD round them down, as XMILE specifies."
        )
    if "ventana" in maker and (pulsed := having(_pulses)):
        yield (
            f"{name} came from Vensim, whose PULSE takes a start and a width. In {pulsed} it takes "
            "an amount and a time, as XMILE specifies."
        )
    if "isee" in maker and (pulsed := having(_pulses)):
        yield (
            f"In {pulsed}, a PULSE with no interval fires once, as XMILE specifies. Stella "
            "repeats it at every step; give the interval to settle it."
        )
    if negated := having(_compares_a_negation):
        yield (
            f"In {negated}, NOT acts before the comparison, as XMILE specifies. To negate the "
            "comparison, put it in brackets."
        )
    yield from _left_out(name, root)


def _rounds(part: Call) -> bool:
    return key(part.function.text) in ("int", "%", "mod")


def _pulses(part: Call) -> bool:
    return key(part.function.text) == "pulse" and len(part.arguments) < 3


def _compares_a_negation(part: Call) -> bool:
    left = part.arguments[0] if part.function.text in _COMPARISONS else None
    return isinstance(left, Call) and left.function.text == "(not)"


def _left_out(name: str, root: Element) -> Iterator[str]:
    if any(each.get("enabled", "").lower() != "false" for each in root.findall("data/import")):
        yield f"{name} imports values from another file, which is not read. Its own are used."
    if root.find(".//includes/include") is not None:
        yield f"{name} includes another file, which is not read."
    if root.find(".//event_poster/threshold") is not None:
        yield f"{name} has events, which may stop a run in its own program. They are left out."
    if any(each.get("by", "all").lower() != "all" for each in root.findall(".//sim_specs/run")):
        yield f"{name} asks to run only some of its groups or modules. All are run."
