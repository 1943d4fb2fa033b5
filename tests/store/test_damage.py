"""A damaged file is named and never read, and the advice that comes with it works."""

import dataclasses
import re
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest

import calibrate
from calibrate.store import folder
from calibrate.store import format as store

STORED = Path(__file__).parents[1] / "stored"
SITE, OWN = STORED / "format_1", STORED / "format_1_cases" / "function"
TABLES = sorted(path.name for path in SITE.glob("*.csv"))


@pytest.fixture
def copied(tmp_path):
    """Copies a stored folder, and writes it again in the current format."""

    def copy(source):
        path = shutil.copytree(source, tmp_path / "my results")
        save(path, calibrate.load(path, trust_code=True))
        return path

    return copy


def save(path, results):
    with folder.locked(path):
        store.save(path, results, {}, refitted=False)


def halved(content):
    return content[: len(content) // 2]


def halved_at_a_line_end(content):
    return b"".join(halved(content.splitlines(keepends=True)))


def refusal(path, name, damage):
    sound = (path / name).read_bytes()
    (path / name).write_bytes(damage(sound))
    with pytest.raises(calibrate.InputError, match=rf"(?s){re.escape(name)}.*`calibrate ") as error:
        calibrate.load(path, trust_code=True)
    (path / name).write_bytes(sound)
    return str(error.value)


def follow(cli, message, study=""):
    commands = dict.fromkeys(re.findall("`calibrate (.*?)`", message))
    assert commands
    for command in commands:
        code, _, err = cli(*(study if each == "STUDY" else each for each in shlex.split(command)))
        assert code == 0, err


def test_every_file_that_is_cut_short_is_named(copied):
    path = copied(SITE)
    for name in ("run.json", "data.json", "posterior.nc", "emulator.npz"):
        refusal(path, name, halved)
    for name in TABLES:
        refusal(path, name, halved_at_a_line_end)


def test_bands_that_lack_only_their_last_row_are_refused(copied):
    path = copied(OWN / "results")
    for name in ("bands.csv", "prior_bands.csv"):
        refusal(path, name, lambda text: b"".join(text.splitlines(keepends=True)[:-1]))


def test_a_spreadsheets_changes_are_refused(copied):
    path = copied(SITE)
    for name, damage in [
        ("ranking.csv", lambda text: text.replace(b",", b";")),
        ("bands.csv", halved),
        ("bands.csv", lambda text: b""),
        ("bands.csv", lambda text: re.sub(rb"(\d{4})-(\d\d)-(\d\d)", rb"\3/\2/\1", text)),
        ("bands.csv", lambda text: re.sub(rb"(\.\d\d)\d+", rb"\1", text)),
        (
            "summary.csv",
            lambda text: re.sub(rb"(\.\d{8})\d+", rb"\1", text).replace(b"\n", b"\r\n"),
        ),
        ("budget.csv", lambda text: text.replace(b"True", b"WAHR")),
        ("data.json", lambda text: re.sub(rb'("recordables": ?\[\[)', rb"\g<1>1", text)),
    ]:
        refusal(path, name, damage)


def test_windows_line_ends_throughout_and_a_byte_order_mark_change_nothing(copied):
    path = copied(SITE)
    for file in (*path.glob("*.csv"), path / "run.json"):
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    tables = calibrate.load(path).tables
    for name, table in calibrate.load(SITE).tables.items():
        pd.testing.assert_frame_equal(tables[name], table)


def test_a_changed_model_is_named(copied):
    path = copied(OWN / "results")
    refusal(path, "model/backlog.py", lambda text: text + b"\nRATE = 2\n")
    refusal(path, "model/backlog.py", lambda text: text + b"\n(")


def test_a_folder_without_checksums_still_names_changed_data_tables_and_models(tmp_path):
    site = shutil.copytree(SITE, tmp_path / "site")
    refusal(site, "data.json", lambda text: re.sub(rb'("recordables": \[\[)', rb"\g<1>1", text))
    refusal(site, "bands.csv", lambda text: re.sub(rb"(\d{4})-(\d\d)-(\d\d)", rb"\3/\2/\1", text))
    refusal(site, "summary.csv", lambda text: text.replace(b"\n", b"\r\n"))
    own = shutil.copytree(OWN / "results", tmp_path / "own")
    refusal(own, "model/backlog.py", lambda text: text + b"\nRATE = 2\n")


def test_an_edited_record_is_refused(tmp_path):
    path = shutil.copytree(SITE, tmp_path / "old")
    save(path, calibrate.load(path))
    refusal(path, "run.json", lambda text: re.sub(rb'"r_hat": [\d.]+', b'"r_hat": 1.0', text))


def test_the_advice_mends_every_table_though_all_are_damaged(cli, tmp_path):
    path = tmp_path / "my results"
    cli("run", "temeke", "--out", path)
    before = calibrate.load(path, trust_code=True).tables
    for name in before:
        (path / f"{name}.csv").write_text("a;b\n")
    code, _, message = cli("report", path, "--trust-code")
    assert code == 2
    assert "ranking.csv is damaged" in cli("predict", path, "--trust-code").err
    assert (path / "ranking.csv").read_text() == "a;b\n"
    assert cli("report", path, "--trust-code").code == 2
    follow(cli, message)
    after = calibrate.load(path, trust_code=True).tables
    assert set(after) == set(before)
    pd.testing.assert_frame_equal(after["bands"], before["bands"], rtol=1e-7)


def test_the_advice_for_a_budget_names_the_budget(copied):
    assert "--by index --site-budget 100000" in refusal(copied(SITE), "budget.csv", halved)


def test_the_advice_mends_the_fits_files(cli, tmp_path):
    path = tmp_path / "my results"
    cli("run", "temeke", "--out", path)
    for names in (["posterior.nc", "data.json", "bands.csv"], ["run.json"]):
        for name in names:
            (path / name).write_bytes(halved((path / name).read_bytes()))
        follow(cli, cli("report", path, "--trust-code").err, "temeke")
        assert "bands" in calibrate.load(path, trust_code=True).tables


@pytest.mark.parametrize("moved", range(1, 4))
def test_old_and_new_files_are_never_read_together(copied, monkeypatch, moved):
    path = copied(SITE)
    old = calibrate.load(path)
    new = old.adding(
        *(dataclasses.replace(each, table=each.table.assign(new=1)) for each in old.found.values())
    )
    moves, replace = iter(range(99)), Path.replace

    def dying(source, target):
        if Path(target).parent == path and next(moves) == moved:
            raise KeyboardInterrupt
        return replace(source, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", dying)
        save(path, new)
    shutil.rmtree(path / ".calibrate")
    with pytest.raises(calibrate.InputError, match="interrupted write"):
        calibrate.load(path)
    assert all("new" in each for each in store.load(path, skip_damaged=True).tables.values())
