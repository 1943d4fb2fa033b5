import re
import tomllib
from datetime import date

import pytest
from calibrate.models.contagion.columns import LAYOUT

from calibrate._core.errors import InputError
from calibrate.data.read import read_table
from calibrate.settings.data import DataSettings


@pytest.fixture
def read(tmp_path):
    """Reads text, bytes or a path as a site's log, with keywords for the settings."""

    def read(content, layout=LAYOUT, today=date(2026, 12, 15), **settings):
        if isinstance(content, str | bytes):
            path = tmp_path / "log.csv"
            path.write_bytes(content.encode() if isinstance(content, str) else content)
            content = path
        return read_table(content, layout, DataSettings(**settings), tmp_path, today)

    return read


@pytest.fixture
def refusal(read):
    def refusal(*arguments, **settings):
        with pytest.raises(InputError) as caught:
            read(*arguments, **settings)
        return str(caught.value)

    return refusal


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


SETTING = re.compile(
    r"""(?<![{"] )\b(\w+ = (?:\{.*\}|\[(?:"[^"]*"(?:, )?)*\]|"[^"]*"|\d{4}-\d\d-\d\d))"""
    r"(?=.*? in \[(data[.\w]*)\])"
)


@pytest.fixture
def follow(read, refusal):
    """Reads a file that is refused, with the settings that the message offers at these places."""

    def follow(content, *choices):
        offered, tables = SETTING.findall(refusal(content)), {}
        for line, table in (offered[choice] for choice in choices or [0]):
            tables.setdefault(table, []).append(line)
        text = "\n".join(f"[{table}]\n" + "\n".join(lines) for table, lines in tables.items())
        return read(content, **tomllib.loads(text)["data"])

    return follow
