"""Translates a Vensim or Stella file with PySD, and refuses what PySD would get wrong."""

from __future__ import annotations

import re
import tempfile
import traceback
import warnings
from pathlib import Path
from typing import Any
from xml.parsers import expat

from calibrate.errors import InputError

# PySD reads past these without a word, and runs a different model.
_IGNORED_TAGS = {
    "conveyor": "a conveyor",
    "queue": "a queue",
    "oven": "an oven",
    "leak": "a leak",
    "module": "a module",
}
_REWRITE = "rewrite it with plain stocks, flows and auxiliaries"


def translate(name: str, content: bytes) -> Any:
    """PySD's model. It writes Python beside the file that it reads, so it reads a copy."""
    try:
        import pysd
    except ImportError:
        raise InputError(f"{name} needs PySD; install it with: pip install pysd") from None

    suffix = Path(name).suffix.lower()
    if suffix != ".mdl":
        _check_xmile(name, content)
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        copy = Path(folder, f"model{suffix}")
        copy.write_bytes(content)
        read = pysd.read_vensim if suffix == ".mdl" else pysd.read_xmile
        try:
            model = read(copy, initialize=False)
        # Its parsers and builders raise every kind of error.
        except Exception as error:
            cause = " ".join(str(error).replace(str(copy), name).split())
            cause = cause.split(" Parse tree:")[0].split(" See parsimonious output")[0][:240]
            raise InputError(
                f"{name}: PySD cannot read {_being_read(error)} ({type(error).__name__}: {cause}); "
                "simplify that part, or save the model again"
            ) from error
        for translated in sorted(Path(folder).glob("*.py")):
            _check_translation(name, translated.read_text(encoding="utf-8"))
    return model


def _being_read(error: Exception) -> str:
    """PySD's errors seldom name the variable, but the innermost of its objects at work does."""
    found = "it"
    for frame, _ in traceback.walk_tb(error.__traceback__):
        owner = frame.f_locals.get("self")
        name = getattr(owner, "name", None)
        if "element" in type(owner).__module__ and isinstance(name, str):
            found = f'"{name}"'
    return found


def _check_xmile(name: str, content: bytes) -> None:
    owners: list[str] = []

    def start(tag: str, attributes: dict[str, str]) -> None:
        owners.append(attributes.get("name") or (owners[-1] if owners else ""))
        if kind := _IGNORED_TAGS.get(tag.rpartition(":")[2]):
            raise InputError(f'{name}: "{owners[-1]}" is {kind}, which PySD cannot run; {_REWRITE}')

    # Without namespaces, as Stella leaves some prefixes undeclared.
    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = start, lambda tag: owners.pop()
    try:
        parser.Parse(content, True)
    except expat.ExpatError as error:
        raise InputError(
            f"{name}, line {error.lineno}: {expat.ErrorString(error.code)}; "
            "save the model again as XMILE"
        ) from None


def _check_translation(name: str, python: str) -> None:
    """PySD translates what it cannot run into code that fails, or gives NaN, only when reached."""
    for block in python.split("@component.add(")[1:]:
        found = re.search(r"""name=(["'])(.*?)(?<!\\)\1""", block)
        place = f'{name}: "{found[2] if found else ""}"'
        if missing := re.search(r"""not_implemented_function\(\s*["'](.*?)["']""", block):
            function = missing[1].upper().replace("_", " ")
            raise InputError(f"{place} uses {function}, which PySD cannot run; {_REWRITE}")
        if re.search(r"\bincomplete\(", block):
            raise InputError(f"{place} has no equation; give it one")
        if re.search(r"= (Ext(Data|Lookup|Constant)|TabData)\(", block):
            raise InputError(
                f"{place} reads another file, which a results folder could not keep; "
                "put its numbers in the model, as a constant or a lookup"
            )
