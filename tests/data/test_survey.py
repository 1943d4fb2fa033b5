"""Questionnaires: reading the answers, and the scores against closed forms."""

import numpy as np
import pandas as pd
import pytest
from data.known_log import assert_noted, caveats
from scipy import stats

from calibrate._core.errors import InputError
from calibrate._core.notices import Question
from calibrate.data.survey import mean_and_error, read_survey
from calibrate.settings.data import SurveySettings
from calibrate.store.records import StoredData

CONSTRUCTS = {"SMP1": {"items": ["SMP1.3", "SMP1.4"], "parameter": "SMP1"}}
CLEAN = "SMP1.3,SMP1.4\n5,4\n4,4\n2,1\n3,\n1,2\n"


@pytest.fixture
def survey(tmp_path):
    def survey(source, constructs=CONSTRUCTS, **settings):
        if isinstance(source, str):
            (tmp_path / "survey.csv").write_text(source, encoding="utf-8")
            source = tmp_path / "survey.csv"
        return read_survey(source, SurveySettings(constructs=constructs, **settings))

    return survey


def answers(people, random, loadings=(0.9, 0.7, 0.5)):
    """Simulated answers from one factor, whose mean is 3 by symmetry."""
    shared, own = random.normal(size=(people, 1)), random.normal(size=(people, len(loadings)))
    latent = shared * loadings + own * np.sqrt(1 - np.square(loadings))
    return np.clip(np.round(3 + latent), 1, 5)


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        (CLEAN.replace("SMP1.3,SMP1.4", "smp1_3,Smp1 4"), {}),
        (CLEAN.replace("SMP1.3,SMP1.4", "SMP1.3 The project has 2 plans,Rate it [SMP1.4]"), {}),
        (CLEAN.replace("SMP1.3,SMP1.4", "SMP1.3. 24 hour cover,SMP1.4: Plans"), {}),
        (CLEAN.replace("SMP1.3,", "Plans,"), {"columns": {"SMP1.3": "Plans"}}),
        ("Climate survey\n\n" + CLEAN.replace(",", ";").replace("5", "5,0"), {}),
        (CLEAN.replace("3,\n", "3,-99.0\n"), {"missing": [-99]}),
        (CLEAN.replace("3,\n", "3,Don’t know\n") + "n/a,\n", {}),
        (CLEAN.replace("5,4\n4", "5 - Strongly agree,Agree (4)\n4=Agree"), {}),
        (CLEAN.replace("5,4", "Always,often"), {"labels": {"always": 5, "Often": 4}}),
        ("SMP1.3,SMP1.4\n5,2\n4,2\n2,5\n3,\n1,4\n", {"reversed": ["smp1_4"]}),
        (
            "SMP1.3,SMP1.4\nSTRONGLY AGREE,Somewhat agree\nSomewhat agree,4\n"
            "Somewhat disagree,Disagree strongly\nNeither agree nor disagree,\n1,2\n",
            {},
        ),
        (
            "id,SMP1.3,SMP1.4,SMP1.30,SMP1.3_TEXT\n"
            "id,The project has a plan,Managers follow the plan\n"
            "a,5,4,9,x\nb,4,4\nc,2,1\nd,3,\ne,1,2\nMean,3,2.75\nSD,1.6,1.5\n",
            {},
        ),
    ],
)
def test_forms_of_one_questionnaire(survey, text, settings):
    (score,) = survey(text, **settings).scores
    assert (score.mean, score.respondents) == ((15 / 5 + 11 / 4) / 2, 5)
    assert (score,) == survey(CLEAN).scores


def test_words_on_other_scales(survey):
    one = {"A": {"items": ["Q1"]}}
    assert survey("Q1\nAgree\nSomewhat disagree\n", one, scale=(1, 7)).scores[0].mean == 4.5
    assert survey("Q1\nAgree\nStrongly agree\n", one, scale=(0, 3)).scores[0].mean == 2.5


@pytest.mark.parametrize(
    ("text", "settings", "said"),
    [
        (CLEAN + "3,6\n", {}, 'row 7, "SMP1.4": 6 is off the scale of 1 to 5'),
        (CLEAN + "-99,3\n", {}, "missing = [-99]"),
        (CLEAN + "Agree,Somewhat agree\n", {}, '"Somewhat agree" is no answer'),
        (CLEAN + "Often,Never\n", {}, "[survey.labels]"),
        ("SMP1.3 a,SMP1.3 b\n1,2\n", {}, '"SMP1.3" = "SMP1.3 b"'),
        ("Q1,Q2\n1,2\n", {}, "[survey.columns]"),
        (CLEAN, {"reversed": ["SMP1.5"]}, "unknown item"),
        (CLEAN, {"constructs": {}}, "no constructs"),
    ],
)
def test_refusals(survey, text, settings, said):
    with pytest.raises(InputError) as caught:
        survey(text, **settings)
    assert said in str(caught.value)


def test_complete_answers_give_the_textbook_figures(survey):
    given = answers(200, np.random.default_rng(1))
    published = {"a": 0.9, "b": 0.6}
    constructs = {"A": {"items": list("abc"), "loadings": published}, "B": {"items": ["z"]}}
    result = survey(pd.DataFrame(given, columns=list("abc")), constructs)
    (score,) = result.scores
    each = np.average(given, axis=1, weights=[0.9, 0.6, 0.75])
    assert (score.mean, score.standard_error) == pytest.approx((each.mean(), stats.sem(each)))
    assert score.reliability == pytest.approx(1.5 * (1 - given.var(0).sum() / given.sum(1).var()))
    # PLS in mode A: the weights are the items' covariances with the score, until they settle.
    standard, weights = stats.zscore(given), np.ones(3)
    for _ in range(100):
        weights = standard.T @ stats.zscore(standard @ weights) / len(given)
    assert list(score.loadings.values()) == pytest.approx(weights)
    assert score.published == published
    assert_noted(result, "construct_skipped", construct="B")
    stored = StoredData(table=None, survey=result).model_dump_json()
    assert StoredData.model_validate_json(stored).survey == result


def test_the_standard_error_is_calibrated_with_gaps():
    random, errors = np.random.default_rng(2), []
    for _ in range(2000):
        given = answers(60, random)
        given[random.random(given.shape) < (0.1, 0.3, 0.5)] = np.nan
        mean, error = mean_and_error(given, np.full(3, 1 / 3), (1, 5))
        errors.append((mean - 3) / error)
    assert np.std(errors) == pytest.approx(1, abs=0.07)


def test_agreement_is_not_certainty(survey):
    for people in (1, 30):
        (score,) = survey("SMP1.3,SMP1.4\n" + "4,4\n" * people).scores
        assert score.mean == 4 and score.standard_error == pytest.approx(np.sqrt(2) / people)
        assert score.reliability is None and score.loadings == {}


def test_an_item_that_should_be_reversed_is_asked_about(survey):
    frame = pd.DataFrame(
        answers(80, np.random.default_rng(3), (0.9, 0.9, -0.9)), columns=list("abc")
    )
    constructs = {"A": {"items": list("abc")}}
    with pytest.raises(Question, match='"c" run against') as asked:
        survey(frame, constructs)
    turn, leave = (survey(frame, constructs, **each.keys) for each in asked.value.remedies)
    assert turn.scores == survey(frame.assign(c=6 - frame["c"]), constructs).scores
    assert leave.scores[0].mean == pytest.approx(frame.mean(axis=None))
    assert not caveats(turn)
    with pytest.raises(Question) as asked:
        survey(frame, constructs, reversed=["a", "c"])
    assert asked.value.remedies[0].keys == {"reversed": ["c"]}
