"""A key that a later release adds leaves the fingerprints of earlier studies as they were."""

from pydantic import create_model

from calibrate.settings.data import Section
from calibrate.settings.study import Intervention, StudySettings
from calibrate.settings.study_file import hashed_keys


def test_a_new_key_is_hashed_only_where_it_is_set():
    season = create_model("Season", __base__=Section, on=(bool, False))
    intervention = create_model("Intervention", __base__=Intervention, crew=(int, 1))
    later = create_model(
        "StudySettings",
        __base__=StudySettings,
        season=(season, season()),
        interventions=(list[intervention], []),
    )
    listed = {"name": "Nets", "scale": {"a": [0.5, 0.9]}}
    keys = {"model": "toy", "interventions": [listed]}
    released = hashed_keys(StudySettings(**keys))
    assert hashed_keys(later(**keys)) == released
    assert hashed_keys(later(**keys, season={"on": False})) == released
    assert hashed_keys(later(**keys, season={"on": True})) != released
    assert hashed_keys(later(model="toy", interventions=[listed | {"crew": 2}])) != released
