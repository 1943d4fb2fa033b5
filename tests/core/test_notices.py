"""Notices, and that every package's wording matches the code that uses it."""

import ast
import pickle
import re
import tomllib
from datetime import date
from pathlib import Path

import jinja2
import jinja2.meta
import numpy as np
import pytest
from pydantic import TypeAdapter

from calibrate._core import words
from calibrate._core.errors import InputError, Remedy
from calibrate._core.notices import Kind, Notice, Question, tell

ROOT = Path(__file__).parents[2]
WORDINGS = sorted(
    path for folder in ("calibrate", "models") for path in (ROOT / folder).rglob("notices.toml")
)
each_wording = pytest.mark.parametrize("path", WORDINGS, ids=lambda path: path.parent.name)
COMPLETE = Remedy("The month is complete", "data", {"to": date(2025, 3, 31), "from": None})


def entries(path):
    return tomllib.loads(path.read_text(encoding="utf-8"))


def calls(path):
    """Each call of `notice`, or of a method so named, whose code is written out."""
    for file in path.parent.rglob("*.py"):
        nearest = next(each for each in file.parents if (each / "notices.toml").exists())
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if nearest != path.parent or not isinstance(node, ast.Call) or not node.args:
                continue
            named = ast.unparse(node.func).split(".")[-1] == "notice"
            if named and isinstance(node.args[0], ast.Constant):
                yield node.args[0].value, {each.arg for each in node.keywords}


@each_wording
def test_the_codes_that_are_used_are_those_that_are_worded(path):
    assert {code for code, _ in calls(path)} == set(entries(path))


@each_wording
def test_every_call_gives_the_values_that_its_words_need(path):
    environment = jinja2.Environment()
    environment.filters.update(words.FILTERS)
    worded = entries(path)
    for code, given in calls(path):
        source = worded[code]["text"] + worded[code].get("asks", "")
        needed = jinja2.meta.find_undeclared_variables(environment.parse(source))
        assert None in given or needed <= given, code


@each_wording
def test_no_text_names_a_key_and_only_questions_ask(path):
    for code, entry in entries(path).items():
        prose = re.sub(r"(?s)\{[{%].*?[%}]\}", "", entry["text"])
        assert not re.search(r"\[[a-z_.]+\]|\w = ", prose), code
        assert ("asks" in entry) == (Kind(entry["kind"]) == Kind.QUESTION), code


def test_no_code_has_two_meanings():
    codes = [code for path in WORDINGS for code in entries(path)]
    assert sorted(codes) == sorted(set(codes))


def test_a_remedy_is_toml_that_a_study_file_takes():
    assert tomllib.loads(COMPLETE.as_toml()) == {"data": {"to": date(2025, 3, 31)}}
    assert "# Remove from." in COMPLETE.as_toml()
    error = pickle.loads(pickle.dumps(InputError("log.csv: it ends early", COMPLETE)))
    assert (error.fault, error.remedies) == ("log.csv: it ends early", (COMPLETE,))
    assert "    to = 2025-03-31" in str(error)


def test_a_question_stops_the_work(told):
    note = Notice(Kind.NOTE, "done", "Done.")
    question = Notice(Kind.QUESTION, "doubt", "It ends early.", remedies=(COMPLETE,), asks="Why?")
    with pytest.raises(Question) as stop:
        tell(note, question, note)
    assert told == [note]
    assert pickle.loads(pickle.dumps(stop.value)).remedies == (COMPLETE,)


def test_free_text_and_keys_are_neither_logged_nor_stored():
    values = {"cases": np.int64(2), "shares": np.array([0.5, np.nan])}
    notice = Notice(Kind.NOTE, "x", "Sorted.", "log.csv", values, (COMPLETE,), ("a private word",))
    stored = TypeAdapter(Notice).dump_json(notice)
    assert "private" in notice.quoting
    assert "private" not in str(notice) + stored.decode()
    again = TypeAdapter(Notice).validate_json(stored)
    assert again == notice
    assert (again.values, again.remedies) == ({"cases": 2, "shares": [0.5, None]}, ())
