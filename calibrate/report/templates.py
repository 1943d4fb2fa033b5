"""Fills the pages' templates, in which all text is escaped."""

from importlib import resources

import jinja2


def rendered(template: str, **values: object) -> bytes:
    text = (resources.files("calibrate.report") / template).read_text(encoding="utf-8")
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    return environment.from_string(text).render(values).encode()
