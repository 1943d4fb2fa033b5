"""An XMILE file as a whole: its XML, its modules, and where its own program departs from XMILE.

Modules are written out as one model, whose variables are called `module.variable`.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from xml.etree.ElementTree import Element, SubElement, TreeBuilder
from xml.parsers import expat

from calibrate._core.errors import InputError
from calibrate._core.notices import Notice
from calibrate.simulators.system_dynamics import notice
from calibrate.simulators.system_dynamics.syntax import Call, Equation, Refusal, blamed, key, parts

_COMPARISONS = ("=", "<>", "<", ">", "<=", ">=")


def parse_xml(name: str, text: str) -> Element:
    """The root element, without namespaces, as Stella leaves some prefixes undeclared."""
    parser, builder = expat.ParserCreate(), TreeBuilder()
    parser.StartElementHandler = lambda tag, given: builder.start(tag.rpartition(":")[2], given)
    parser.EndElementHandler = lambda tag: builder.end(tag.rpartition(":")[2])
    parser.CharacterDataHandler = builder.data
    try:
        parser.Parse(text.strip("\x00\x1a \t\n"), True)
    except expat.ExpatError as error:
        raise InputError(
            f"{name}, line {error.lineno}: the XML is broken or cut short; "
            "save the model again as XMILE"
        ) from None
    return builder.close()


def name_of(node: Element) -> str:
    return " ".join(node.get("name", "").replace("\\n", " ").split())


def variables_of(model: Element) -> list[Element]:
    # Stella keeps notes of its own among the variables, with no names. Before XMILE 1.0, the
    # variables stood in the model itself.
    named = model.findall("variables/*[@name]") or model.findall("*[@name]")
    return [each for each in named if each.tag != "group"]


def flattened(file: str, root: Element, top: Element) -> list[Element]:
    """Every variable of `top` and of its modules. Each has the `prefix` of its module's names."""
    models = {key(name_of(each)): each for each in root.findall("model") if each is not top}
    nodes = list(_with_modules(file, top, "", models))
    variables = [node for node in nodes if node.tag != "module"]
    named = {key(name_of(node)): node for node in variables}
    for module in (node for node in nodes if node.tag == "module"):
        with blamed(file, name_of(module)):
            for link in module.findall("connect"):
                target = _end(link.get("to", ""), f"{name_of(module)}.", named)
                _connect(target, _end(link.get("from", ""), module.attrib["prefix"], named), nodes)
    return variables


def _with_modules(
    file: str, model: Element, prefix: str, unused: dict[str, Element]
) -> Iterator[Element]:
    for given in variables_of(model):
        node, name = copy(given), name_of(given)
        own = name if node.tag == "module" else prefix + name
        node.attrib = {**given.attrib, "name": own, "prefix": prefix}
        yield node
        if node.tag == "module":
            with blamed(file, name):
                inner = _model_of(node, unused)
            yield from _with_modules(file, inner, f"{name}.", unused)


def _model_of(module: Element, unused: dict[str, Element]) -> Element:
    model = unused.pop(key(name_of(module)), None)
    if model is None or "resource" in (*module.attrib, *model.attrib):
        raise Refusal("is a module with no model of its own in this file; save it in the file")
    tags = {each.tag for each in (*module, *model)}
    if tags & {"dimensions", "sim_specs", "behavior"}:
        raise Refusal(
            "is a module with dimensions, run specs or behaviours of its own; remove them"
        )
    return model


def _end(text: str, prefix: str, named: Mapping[str, Element]) -> Element:
    """A connection's variable. A name that begins with a full stop is the top model's."""
    plain = text.replace('"', "")
    for name in [plain[1:]] if plain.startswith(".") else [prefix + plain, plain]:
        if key(name) in named:
            return named[key(name)]
    raise Refusal(f'is a module that connects "{text}", which is not defined; connect it again')


def _connect(target: Element, source: Element, nodes: list[Element]) -> None:
    """The target gives up its own equation, and takes the source's value."""
    for stock in nodes:
        outflows = (stock.attrib["prefix"] + (e.text or "") for e in stock.findall("outflow"))
        if key(name_of(target)) in (key(each.replace('"', "").strip()) for each in outflows):
            raise Refusal(
                f'is a module that feeds the outflow "{name_of(target)}" from elsewhere; '
                "connect an auxiliary, and let the flow read that"
            )
    target.tag = "aux"
    target[:] = [each for each in target if each.tag in ("dimensions", "units")]
    SubElement(target, "eqn").text = f'".{name_of(source)}"'


def doubts(name: str, root: Element, maker: str, equations: Sequence[Equation]) -> Iterator[Notice]:
    """Where the file's program may give other numbers. `maker` is its vendor and product."""

    def having(test: Callable[[Call], bool]) -> list[str]:
        names = (
            equation.name
            for equation in equations
            for part in parts(equation.expression)
            if isinstance(part, Call) and test(part)
        )
        return list(dict.fromkeys(names))

    if "xmutil" in maker:
        yield notice("converted_by_xmutil", name)
    elif "ventana" in maker and root.find("sim_specs[@method='RK4']") is not None:
        yield notice("exported_as_rk4", name)
    if "ventana" in maker and (rounded := having(_rounds)):
        yield notice("exported_rounding", name, variables=rounded)
    if "ventana" in maker and (pulsed := having(_pulses)):
        yield notice("exported_pulse", name, variables=pulsed)
    if "isee" in maker and (pulsed := having(_pulses)):
        yield notice("pulse_without_interval", name, variables=pulsed)
    if negated := having(_compares_a_negation):
        yield notice("not_before_comparison", name, variables=negated)
    if any(each.get("enabled", "").lower() != "false" for each in root.findall("data/import")):
        yield notice("imports_not_read", name)
    if root.find(".//includes/include") is not None:
        yield notice("includes_not_read", name)
    if root.find(".//event_poster/threshold") is not None:
        yield notice("event_posters_left_out", name)
    if any(each.get("by", "all").lower() != "all" for each in root.findall(".//sim_specs/run")):
        yield notice("all_modules_run", name)


def _rounds(part: Call) -> bool:
    return key(part.function.text) in ("int", "%", "mod")


def _pulses(part: Call) -> bool:
    return key(part.function.text) == "pulse" and len(part.arguments) < 3


def _compares_a_negation(part: Call) -> bool:
    left = part.arguments[0] if part.function.text in _COMPARISONS else None
    return isinstance(left, Call) and left.function.text == "(not)"
