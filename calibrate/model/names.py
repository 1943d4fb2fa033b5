"""Text as people type and save it: decoded, and reduced to forms that can be compared."""

import re
import unicodedata
from datetime import date, datetime, time

import chardet

from calibrate._core.errors import InputError, Remedy

# What office programs write. Given a free choice, a detector takes short Western files for others.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
# A script on Windows often writes two carriage returns.
_LINE_END = re.compile("\r\r\n|\r\n?")
_INVISIBLE = re.compile(
    "\x1b\\[[0-9;]*m|[\x00-\x08\x0e-\x1f\x7f\xad\u200b\u200e\u200f\u2060\ufeff]"
)
_FOOTNOTE_MARK = re.compile(r"(?<=\S)\s*[*†‡¹²³⁴⁵⁶⁷⁸⁹]+$")
CAMEL_CASE = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z])")
_BRACKETS = re.compile(r"\([^()]*\)|\[[^\[\]]*\]")
_FAULT = re.compile(r"#[A-Z/0_]{3,}[!?]$|#N/A$|#{3,}$|Err:\d+$|=")


def decoded(
    name: str, content: bytes, forms: str, encoding: str | None = None, *remedies: Remedy
) -> tuple[str, str]:
    """A file's text, with every line ended by a newline, and its encoding as given or detected.

    A refusal says to save it in one of the `forms`, such as "CSV or xlsx", and has the `remedies`.
    """
    if not encoding:
        encoding = chardet.detect(
            content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS, compat_names=False
        )["encoding"]
    if encoding is None:
        raise InputError(f"{name} cannot be read as text; save it as {forms}", *remedies)
    try:
        text = content.decode(encoding)
    except LookupError:
        raise InputError(f'{name}: the encoding "{encoding}" is unknown', *remedies) from None
    except UnicodeError:
        raise InputError(f"{name} is not valid {encoding}; save it as UTF-8", *remedies) from None
    return _LINE_END.sub("\n", text.replace("\0", "").lstrip("\ufeff")), encoding


def text_of(cell: object) -> str:
    """A cell as tidy text, with 12.0 as "12"."""
    if isinstance(cell, str) and cell.isascii() and cell.isprintable():
        return " ".join(cell.split())
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, datetime) and cell.time() == time():
        return cell.date().isoformat()
    if isinstance(cell, date):
        return cell.isoformat()
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", str(cell))).split())


def folded(cell: object) -> str:
    """Without letter case, full-width forms or a footnote's mark."""
    text = text_of(cell)
    if text.isascii() and not text.endswith("*"):
        return text.lower()
    text = _FOOTNOTE_MARK.sub("", text)
    return unicodedata.normalize("NFKC", text).casefold()


def label_key(cell: object) -> str:
    """Equal for two spellings of one label."""
    return unicodedata.normalize("NFKC", text_of(cell)).casefold().rstrip(". ")


def is_faulty(cell: object) -> bool:
    """Whether a cell holds a spreadsheet's error, or a formula in place of its value."""
    return isinstance(cell, str) and bool(_FAULT.match(cell))


def words(text: str) -> list[str]:
    """Runs of letters and of digits; camelCase counts as two words."""
    return re.findall(r"[^\W\d_]+|\d+|[%&]", folded(CAMEL_CASE.sub(" ", text)))


def compact(header: str) -> str:
    """Without case, spaces or punctuation, but with "1.3" kept apart from "13"."""
    return re.sub(r"(?<!\d) | (?!\d)", "", " ".join(words(header))) or folded(header)


def split_brackets(header: str) -> tuple[str, list[str]]:
    """A header without its brackets, and what each of them held."""
    text = unicodedata.normalize("NFKC", header)
    return _BRACKETS.sub(" ", text).strip(), [held[1:-1] for held in _BRACKETS.findall(text)]
