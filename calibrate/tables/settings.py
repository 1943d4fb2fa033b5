"""The study file's `[data]` and `[survey]` tables."""

from calibrate.section import Section


class DataSettings(Section):
    file: str | None = None
    rate_per: str | None = None
    columns: dict[str, str | list[str]] = {}


class Construct(Section):
    items: list[str]
    # The parameter that the construct's score is an observation of.
    parameter: str | None = None
    # The parameter's values at the two ends of the scale; by default the score itself.
    maps_to: tuple[float, float] | None = None
    # Published loadings, which weight the items and stand beside the project's own.
    loadings: dict[str, float] = {}


class SurveySettings(Section):
    file: str | None = None
    scale: tuple[int, int] = (1, 5)
    reversed: list[str] = []
    missing: list[float | str] = []
    constructs: dict[str, Construct] = {}
