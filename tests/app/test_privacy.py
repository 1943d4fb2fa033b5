"""Another account on the computer can read neither the page nor its files."""

import stat

import pytest
from werkzeug.test import Client

from calibrate._core import files
from calibrate._core.errors import InputError
from calibrate.app import server
from calibrate.app.guards import behind_token

ORIGIN = "http://127.0.0.1:8347"


def permissions(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_nothing_is_served_without_the_token(page, log):
    page.drop(log())
    client = Client(behind_token(page.app, "secret"))
    for rule in page.app.url_map.iter_rules():
        path = rule.rule.replace("<study>", "log").replace("<path:filename>", "page.css")
        method = "POST" if "POST" in rule.methods else "GET"
        for prefix in ("", "/secre", "/secrets"):
            assert client.open(prefix + path, ORIGIN, method=method).status_code == 403, path
    home = client.get("/secret/", ORIGIN)
    assert 'href="/secret/studies/log/data"' in home.text
    assert client.get("/secret/studies/log/data", ORIGIN).status_code == 200


def test_a_folder_that_others_could_read_is_closed_to_them(tmp_path):
    (tmp_path / "old").mkdir()
    (tmp_path / "old").chmod(0o755)
    for name in ("old", "new/studies"):
        files.make_private(tmp_path / name)
        assert permissions(tmp_path / name) == 0o700


def test_a_folder_that_all_accounts_share_is_refused_and_left_alone(tmp_path):
    tmp_path.chmod(0o1777)
    with pytest.raises(InputError, match="cannot be made private"):
        server.serve(tmp_path, 0, False, print)
    assert permissions(tmp_path) == 0o1777


def test_the_cache_and_its_entries_are_private(tmp_path, monkeypatch):
    monkeypatch.setenv("CALIBRATE_CACHE", str(tmp_path / "cache"))
    files.cached("kind", "key", lambda: b"figures")
    [entry] = (tmp_path / "cache" / "kind").iterdir()
    assert (permissions(tmp_path / "cache"), permissions(entry)) == (0o700, 0o600)
