"""Bad files, odd text, a keyboard alone, a cancel and a restart."""

import http.client
import subprocess
import sys
from urllib.parse import urlsplit

from playwright.sync_api import expect

from browser_tests.steps import answered, drop, press, results, total

MARKUP = "<img src=x onerror=boom()>"


def log(sites=("A",), cases="Recordables"):
    """Two simulated years."""
    rows = [
        f"{site},{2024 + n // 12}-{n % 12 + 1:02},{40_000 + 137 * n + 911 * at},{n % 3}"
        for at, site in enumerate(sites)
        for n in range(24)
    ]
    return "\n".join([f"Site,Month,Hours,{cases}", *rows]).encode()


def tab_to(page, words):
    name = "() => (document.activeElement.labels?.[0] ?? document.activeElement).innerText"
    for _ in range(80):
        page.keyboard.press("Tab")
        if page.locator(":focus").count() and words in page.evaluate(name):
            return
    raise AssertionError(f"the Tab key never reaches {words}")


def enter(page, words):
    tab_to(page, words)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def test_a_keyboard_alone_answers_a_question_plans_and_cancels(page, server):
    page.on("filechooser", lambda _: None)
    tab_to(page, "Choose a file")
    with page.expect_file_chooser() as chooser:
        page.keyboard.press("Enter")
    with page.expect_navigation():
        chooser.value.set_files({"name": "keys.csv", "mimeType": "", "buffer": log(cases="Oops")})
    tab_to(page, '"Oops"')
    page.keyboard.press("Space")
    enter(page, "Read it again")
    expect(total(page, "recordable cases")).to_have_text("24")
    enter(page, "go on to the plan")
    tab_to(page, "Toolbox talks")
    page.keyboard.press("Space")
    tab_to(page, "Cost a year")
    page.keyboard.type("6000")
    enter(page, "Save and run")
    assert "cost = 6000" in (server.folder / "keys/study.toml").read_text()
    enter(page, "Cancel the run")
    expect(page.locator("main")).to_contain_text("The run was cancelled")
    assert not (server.folder / "keys/results/run.json").exists()


def test_a_restart_in_mid_run_with_markup_for_names(page, server):
    drop(page.locator("form.main"), "<b>odd & even.csv", log([MARKUP, "=A1"]))
    press(page, "go on to the plan")
    page.get_by_label("Title of the review").fill(MARKUP)
    press(page, "Save and run")
    expect(page.locator(".stages [aria-current]")).to_contain_text("Fitting")
    other = page.context.new_page()
    other.goto(server.address)
    expect(other.get_by_role("listitem").filter(has_text=MARKUP)).to_contain_text("Running")

    server.kill()
    expect(page.locator("#task")).to_contain_text("The program has stopped")
    server.start()
    expect(page.locator("body")).to_contain_text("lacks the page's token")
    page.goto(server.address)
    page.get_by_role("listitem").filter(has_text=MARKUP).get_by_role("link").first.click()
    expect(page.locator("main")).to_contain_text("The run was cut short")
    press(page, "Run again")
    expect(results(page).locator("h1")).to_have_text(MARKUP)
    press(page, "Try things")
    page.get_by_label("Site", exact=True).select_option(MARKUP)
    expect(answered(page).locator("#figures")).to_contain_text("Recordable cases")
    assert page.locator("img[src=x]").count() == 0


def test_a_remedy_opens_its_field(page):
    crews = b"Month,Workers,Recordables\n2025-01,60,1\n2025-02,60,0"
    drop(page.locator("form.main"), "crews.csv", crews)
    page.get_by_text("Everything that was noted").click()
    page.get_by_role("link", name="Set a worker's hours a year").click()
    expect(page.get_by_label("Hours a worker a year")).to_be_focused()
    page.keyboard.type("2400")
    press(page, "Apply my changes")
    expect(total(page, "hours worked")).to_have_text("24,000")


def test_a_bad_file_and_one_that_is_too_large(page, tmp_path):
    drop(page.locator("form.main"), "cut.xlsx", b"PK\x03\x04 cut short")
    expect(page.get_by_role("alert")).to_contain_text("cut.xlsx cannot be opened as a workbook")
    with (tmp_path / "large.csv").open("wb") as file:
        file.truncate(200_000_001)
    page.locator("form.main input[type=file]").set_input_files(tmp_path / "large.csv")
    expect(page.locator("form.main")).to_contain_text("over the limit of 200 MB")


def test_the_server_refuses_before_a_large_body_is_sent_and_another_host(server):
    for method, headers, status in [
        ("POST", {"Content-Length": "300000000"}, 413),
        ("GET", {"Host": f"example.test:{server.port}"}, 403),
        ("GET", {"Host": f"localhost:{server.port}"}, 200),
    ]:
        connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=120)
        connection.request(method, f"{urlsplit(server.address).path}/", headers=headers)
        assert connection.getresponse().status == status
        connection.close()


def test_the_address_without_its_token_shows_nothing(page, server):
    response = page.request.get(f"http://127.0.0.1:{server.port}/")
    assert (response.status, "token" in response.text()) == (403, True)


def test_a_second_server_on_the_folder_names_the_first(server):
    command = [
        sys.executable,
        "-m",
        "calibrate",
        "serve",
        "--no-browser",
        "--folder",
        server.folder,
    ]
    second = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (second.returncode, server.address in second.stderr) == (2, True)
