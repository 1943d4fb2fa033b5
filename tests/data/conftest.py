import tomllib
from datetime import date

import pytest
from calibrate.models.contagion.columns import LAYOUT

from calibrate._core.errors import InputError
from calibrate.data.apply.source import DataFile
from calibrate.data.read import read_table
from calibrate.settings.data import DataSettings, merged


@pytest.fixture
def read(tmp_path):
    """Reads text, bytes or a path as a site's log, with keywords for the settings."""

    def read(content, layout=LAYOUT, today=date(2026, 12, 15), **settings):
        if isinstance(content, str | bytes):
            path = tmp_path / "log.csv"
            path.write_bytes(content.encode() if isinstance(content, str) else content)
            content = path
        return read_table(DataFile(content, layout, tmp_path), DataSettings(**settings), today, {})[
            0
        ]

    return read


@pytest.fixture
def stop(read):
    """The error that stops a reading."""

    def stop(*arguments, **settings):
        with pytest.raises(InputError) as caught:
            read(*arguments, **settings)
        return caught.value

    return stop


@pytest.fixture
def refusal(stop):
    """The error as a terminal shows it."""
    return lambda *arguments, **settings: str(stop(*arguments, **settings))


@pytest.fixture
def question(stop):
    """The notice of the question that stops a reading."""
    return lambda *arguments, **settings: stop(*arguments, **settings).notice


@pytest.fixture
def workbook(tmp_path):
    def workbook(change=None, **sheets):
        import openpyxl

        book = openpyxl.Workbook()
        book.remove(book.active)
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        if change:
            change(book)
        book.save(tmp_path / "log.xlsx")
        return tmp_path / "log.xlsx"

    return workbook


@pytest.fixture
def follow(read, stop):
    """Reads a file with the TOML of an answer to each question, by number or by first words."""

    def follow(content, *choices, **settings):
        for choice in choices or [0]:
            remedies = stop(content, **settings).remedies
            if isinstance(choice, str):
                choice = next(n for n, each in enumerate(remedies) if each.words.startswith(choice))
            offered = tomllib.loads(remedies[choice].as_toml())["data"]
            settings = merged(settings, "", offered)
        return read(content, **settings)

    return follow
