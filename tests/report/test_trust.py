"""The sentences on trust follow the stored verdicts."""

from pathlib import Path

import pandas as pd
import pytest

import calibrate
from calibrate.inference.diagnostics import Identification, ParameterVerdict
from calibrate.report import trust

STORED = Path(__file__).parents[1] / "stored"


@pytest.mark.parametrize(
    ("cell", "verdict"),
    [
        ("learned from the data", ParameterVerdict(Identification.LEARNED)),
        ("rests on its prior", ParameterVerdict(Identification.PRIOR)),
        ("known only jointly with a b", ParameterVerdict(Identification.JOINT, "a b")),
        ("pooled with a", ParameterVerdict(Identification.POOLED, "a")),
    ],
)
def test_a_verdict_keeps_the_words_of_format_1(cell, verdict):
    assert (ParameterVerdict.parse(cell), str(verdict)) == (verdict, cell)


def test_a_released_folders_verdicts_are_put_into_words():
    verdicts = ["insensitive to the priors", "led by the priors"]
    table = pd.DataFrame({"parameter": ["a", "memory"], "verdict": verdicts})
    results = calibrate.load(STORED / "format_1").with_tables(prior_sensitivity=table)
    assert trust.on_validation(results) == [
        'Somewhat weaker or stronger priors would move "Memory of coworkers\' violations".'
    ]
    assert trust.on_priors(results) == [
        'The data say next to nothing about "Laxness of management before anything has happened", '
        'so it rests on its prior. Without these data, "Daily walk-rounds" and "New edge '
        'protection" would still rank first.'
    ]
