"""A Vensim or XMILE file's bytes as a model file."""

import re
from functools import lru_cache
from importlib.util import find_spec

import chardet

from calibrate._core.errors import InputError
from calibrate.simulators.system_dynamics.syntax import ModelFile
from calibrate.simulators.system_dynamics.vensim import read_vensim
from calibrate.simulators.system_dynamics.xmile import read_xmile

# Left to choose freely, a detector takes short Western files for others.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


def read_model(name: str, content: bytes) -> ModelFile:
    """The file's ending tells its format. Nothing in it is run."""
    if find_spec("pysd") is None:
        raise InputError(f"{name} needs PySD; install it with: pip install pysd")
    return _read(name, content)


@lru_cache(maxsize=4)
def _read(name: str, content: bytes) -> ModelFile:
    encoding = chardet.detect(
        content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS, compat_names=False
    )["encoding"]
    if encoding is None:
        raise InputError(f"{name} is not text; save the model again as .mdl or as XMILE")
    text = re.sub(r"\r\n?", "\n", content.decode(encoding, errors="replace"))
    return (read_vensim if name.lower().endswith(".mdl") else read_xmile)(name, text)
