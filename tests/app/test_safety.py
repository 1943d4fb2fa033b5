import io
import mimetypes
import socket
import zipfile

import pytest

from calibrate._core.errors import InputError
from calibrate.app import server, workspace
from calibrate.data import workbooks
from calibrate.settings import limits

MARKUP = "<marquee onstart=x()>"


@pytest.mark.parametrize(
    "host", ["example.test", "example.test:8347", "127.0.0.1.example.test", ""]
)
@pytest.mark.parametrize("path", ["/", "/static/page.css", "/studies/log/data"])
def test_another_host_is_refused(page, log, host, path):
    page.drop(log())
    assert page.client.get(path).status_code == 200
    response = page.client.get(path, environ_overrides={"HTTP_HOST": host})
    assert (response.status_code, response.mimetype) == (403, "text/plain")


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://example.test"},
        {"Origin": "http://127.0.0.1:9999"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_no_form_is_taken_from_another_origin(page, log, headers):
    page.drop(log())
    rules = [each for each in page.app.url_map.iter_rules() if "POST" in each.methods]
    assert len(rules) > 5
    for rule in rules:
        path = rule.rule.replace("<study>", "log")
        assert page.client.post(path, headers=headers).status_code == 403, path
    own = {"Origin": "http://127.0.0.1:8347", "Sec-Fetch-Site": "same-origin"}
    assert page.client.post("/studies/log/remove", headers=own).status_code == 303


def test_it_listens_on_loopback_and_names_a_busy_port():
    with server.listen(0) as first:
        host, port = first.getsockname()
        assert (first.family, host) == (socket.AF_INET, "127.0.0.1")
        with pytest.raises(InputError, match=f"--port {port} is in use"):
            server.listen(port)


@pytest.mark.parametrize("name", ["model.py", "stock.mdl", "a.XMILE", "study.toml"])
def test_a_model_is_not_taken(page, log, name):
    screen = page.drop(log(), name)
    assert (screen.status, "takes only data" in screen.words, page.study("study")) == (
        400,
        True,
        None,
    )


def test_a_study_file_that_names_code_is_not_run(page, log):
    page.drop(log())
    folder = page.folder / "log"
    (folder / "model.py").write_text(f"open({str(folder / 'ran')!r}, 'w')\ndef f(t): return t")
    text = (folder / "study.toml").read_text().replace('"contagion"', '"model.py:f"')
    (folder / "study.toml").write_text(text)
    for screen in (page.open("/studies/log/data"), page.post("/studies/log/run")):
        assert "runs no model files" in screen.words
    assert not (folder / "ran").exists() and not page.asked


@pytest.mark.parametrize("named", ["../../other.csv", "{outside}", "link.csv", "~/other.csv"])
@pytest.mark.parametrize("key", ["file", "hours.file"])
def test_a_file_outside_the_folder_is_not_read(page, log, tmp_path, named, key):
    page.drop(log())
    (outside := tmp_path / "other.csv").write_text(log())
    (page.folder / "log" / "link.csv").symlink_to(outside)
    data = {"file": "data/1/log.csv", key: named.format(outside=outside)}
    lines = "\n".join(f"{name} = '{value}'" for name, value in data.items())
    (page.folder / "log" / "study.toml").write_text(f'model = "contagion"\n[data]\n{lines}')
    assert "lies outside the folder" in page.open("/studies/log/data").words


@pytest.mark.parametrize("path", ["/studies/../data", "/studies/log/files/..%2Fstudy.toml"])
def test_an_address_reaches_no_other_file(page, log, tmp_path, path):
    page.drop(log())
    (tmp_path / "study.toml").write_text((page.folder / "log" / "study.toml").read_text())
    assert page.open(path).status == 404


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("../../up.csv", "up.csv"),
        ("C:\\Users\\me\\Sécurité 2025.xlsx", "Sécurité 2025.xlsx"),
        ("a<b>:c.csv", "a_b__c.csv"),
        ("NUL.csv", "_NUL.csv"),
        ("..", "data"),
        ("安" * 200 + ".csv", "安" * 40 + ".csv"),
    ],
)
def test_a_files_name_is_kept_as_far_as_it_can_be(given, kept):
    assert workspace.file_name(given) == kept


def test_a_file_past_a_limit_is_refused_and_leaves_nothing(page, log, monkeypatch):
    declared = {"CONTENT_LENGTH": str(2 * limits.FILE_BYTES)}
    response = page.client.post("/", data={"a": "b"}, environ_overrides=declared)
    assert (response.status_code, "over the limit of 200 MB" in response.text) == (413, True)
    monkeypatch.setattr(limits, "ROWS", 10)
    assert "over the limit of 10 rows" in page.drop(log(200)).words
    monkeypatch.setattr(workbooks, "UNPACKED_BYTES", 10**6)
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sheet.xml", " " * 2 * 10**6)
    assert "unpacks to over 1 MB" in page.drop(packed.getvalue(), "a.xlsx").words
    assert [each for each in page.folder.rglob("*") if each.is_file()] == []


def test_the_users_text_stays_text(page, log):
    content = log(header=f"Month,Hours,{MARKUP}", sites=[MARKUP, "{{ 7 * 191 }}"])
    asked = page.drop(content, "log.csv")
    read = asked.send({f"data:role:{MARKUP}": "recordables"})
    plan = read.send()
    refused = plan.send({"target": MARKUP})
    plan.send({"title": MARKUP})
    for screen in (asked, read, plan, refused, page.open("/")):
        assert MARKUP in screen.words and "marquee" not in screen.tags
    assert "{{ 7 * 191 }}" in plan.words


def test_scripts_are_served_as_scripts_whatever_the_system_calls_them(start_page, tmp_path):
    mimetypes.add_type("text/plain", ".js")
    with start_page(tmp_path).client.get("/static/forms.js") as response:
        assert response.mimetype == "text/javascript"
