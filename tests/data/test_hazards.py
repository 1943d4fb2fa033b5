"""The hazard that a description is taken for, and the learning of the weights."""

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.learn_hazards.labels import hazard_by_keywords
from benchmarks.learn_hazards.learning import learn, read_phrases, write
from calibrate.data import hazards
from calibrate.data.hazards import ANY_FALL, CLASSES, HAZARDS, hazards_of, words_of


def assert_all(hazard, listed):
    texts = listed.split("; ")
    assert dict(zip(texts, hazards_of(texts), strict=True)) == dict.fromkeys(texts, hazard)


def test_each_hazard_is_known_by_its_own_name():
    assert hazards_of(HAZARDS) == list(HAZARDS)


@pytest.mark.parametrize(
    ("hazard", "texts"),
    [
        ("fall_from_height", "FALL TO LOWER LEVEL; Falls from a height; Fall into excavation"),
        ("fall_from_height", "Tripped over rebar and fell from scaffold; Slipped on ladder"),
        ("fall_from_height", "Worker carrying material fell from ladder; Worker fell 10 feet"),
        ("same_level_fall", "Slip, trip or fall on same level; Slip/trip; Lost footing on gravel"),
        ("same_level_fall", "Tripped on scaffold tube lying on ground; Slipped on mud and fell"),
        ("struck_by", "Struck by falling object; Ladder fell on worker; Load slipped from sling"),
        ("caught_in", "Caught in/between; Contact with moving machinery; Thumb pinched in gate"),
        ("vehicle", "Pedestrian vehicular incident; Struck by a reversing lorry; RTC"),
        ("electrical", "Electrocution; Contact with electricity; Shock from a damaged cord"),
        ("collapse", "Slide or cave-in; Trapped by something collapsing; The trench caved in"),
        ("overexertion", "Manual handling at height; Body stressing; Slipped disc"),
        ("other", "Grinder slipped and cut hand; Worker fell ill; Dust in eye; Bee sting"),
        (ANY_FALL, "Fall; Worker Fell; Slips, trips and falls; Slip/Trip/Fall; STF"),
    ],
)
def test_category_names_and_everyday_wording(hazard, texts):
    assert_all(hazard, texts)


@pytest.mark.parametrize("rest", ["fell from the scaffold", "fell off roof", "fell from ladder"])
def test_a_name_is_a_person_and_a_brick_is_not(rest):
    people = ["Worker A", "Qzx", "Qzx Vwk", "Q. Vwk", "IP", "The roofer"]
    assert_all("fall_from_height", "; ".join(f"{who} {rest}" for who in people))
    assert_all("struck_by", "; ".join(f"{what} {rest}" for what in ["A brick", "Spanner", "Tiles"]))


def test_the_event_decides_and_not_the_injury():
    assert_all("fall_from_height", "Fell off ladder and cut hand; Fell from roof, back strain")
    assert_all("same_level_fall", "Slipped on ice, back strain; Tripped on a hose and cut knee")


def test_what_is_denied_does_not_count():
    assert_all("other", "Cut finger (no fall); Did not fall from the ladder, cut his hand")
    assert_all("overexertion", "Strained back, no fall from height; Back strain, didn’t fall")
    assert_all("fall_from_height", "No harness, fell 3m; Worker not tied off falls 20 feet")


def test_a_doubled_or_swapped_letter_is_read_through():
    assert_all("fall_from_height", "Fell off laddder; Fell from scaffodl")
    assert_all("electrical", "Electrocuetd")


@pytest.mark.parametrize(
    "texts",
    [
        ";  ; ???; ,; 12345; N/A; Qzx",
        "Unsafe act; Under investigation; Human error; Wrong tool; No fall",
        "Absturz; Caída al mismo nivel; 坠落",
        "Contact with objects; Excavation/Soil Work",
    ],
)
def test_a_text_that_names_no_one_hazard_is_unclear(texts):
    assert_all(None, texts)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.text() | st.sampled_from(["Fell off roof", "Cut", "no"]), max_size=5))
def test_any_text_has_an_answer_that_no_other_text_changes(texts):
    found = hazards_of(texts)
    assert set(found) <= set(CLASSES)
    assert found == [hazards_of([text])[0] for text in texts]


@pytest.mark.parametrize(
    ("keywords", "hazard"),
    [
        ("electric shock;fall;ladder", "electrical"),
        ("collapse;fall;scaffold", "fall_from_height"),
        ("collapse;struck by;wall", "collapse"),
        ("cave-in;caught between;trench", "collapse"),
        ("collapse;heart attack", "other"),
        ("dump truck;struck by", "vehicle"),
        ("dump truck;falling object;struck by", "struck_by"),
        ("caught between;truck;wall", "caught_in"),
        ("fall;falling object;struck by", "struck_by"),
        ("construction;fracture", None),
    ],
)
def test_the_rules_on_keywords(keywords, hazard):
    assert hazard_by_keywords(keywords) == hazard


def test_no_test_phrase_is_learned_from():
    learned, kept_back = (
        {tuple(words_of(text)) for text in read_phrases(file).text}
        for file in ("phrases.csv", "test_phrases.csv")
    )
    assert not learned & kept_back


def test_written_weights_answer_as_learned_and_hold_no_rare_word(tmp_path, monkeypatch):
    headlines = pd.DataFrame({"text": ["Qzx gored"] + ["Worker gored"] * 3, "label": 8})
    phrases = read_phrases("phrases.csv").iloc[::20]
    learned, path = learn(headlines, phrases), tmp_path / "weights.csv"
    write(learned, path)
    monkeypatch.setattr(hazards, "WEIGHTS", path)
    texts = ["Gored", *phrases.text]
    found = hazards._shipped.__wrapped__().classify(texts)
    assert found == learned.classify(texts)
    assert found[0] == "other"
    assert "qzx" not in path.read_text(encoding="utf-8")
