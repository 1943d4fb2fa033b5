"""A study's keys may quote a log's cells, and a folder keeps none of those."""

import calibrate
from calibrate.store import folder
from calibrate.store import format as store
from calibrate.store.results import Results

FIT, BLOOD = "Had a seizure (epilepsy)", "Sent for a blood test"


def test_the_words_of_cells_are_not_stored_and_the_folder_stays_the_studys(tmp_path):
    rows = [f"2025-0{month}-10,{FIT},{BLOOD},Night crew" for month in range(1, 7)]
    (tmp_path / "log.csv").write_text("\n".join(["Date,Type,Cause,Who", *rows]))
    data = {
        "file": tmp_path / "log.csv",
        "where": {"Who": "Night crew"},
        "events": {"recordables": {"where": {"Type": [FIT]}}},
    }
    study, out = calibrate.Study("contagion", data, hazards={"other": [BLOOD]}), tmp_path / "out"
    with folder.locked(out):
        store.save(out, Results(study), {}, refitted=True)
        store.save(out, calibrate.load(out), {}, refitted=False)
    stored = " ".join(path.read_text() for path in out.glob("*.json"))
    assert [text for text in (FIT, BLOOD, "Night crew") if text in stored] == []
    assert calibrate.load(out).study.table.hazards == {"": {"other": 6}}
    assert store.refusal(out, study, fitted=False) is None
