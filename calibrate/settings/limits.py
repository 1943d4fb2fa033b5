"""Limits on input, far above real use, so that a slip is refused before it fills the memory."""

from calibrate._core.errors import InputError

FILE_BYTES = 200_000_000
STUDY_BYTES = 1_000_000
ROWS = 1_000_000
SITES = 2_000
PERIODS = 10_000
SITE_PERIODS = 100_000
HORIZON = 1_200
SAMPLES = 1_048_576
VECTOR = 1_000
LEVELS = 100
REPLICATES = 100_000
DRAWS = 100_000
CHAINS = 64
INDICATORS = 50
BUDGET_INTERVENTIONS = 40


def require_between(place: str, value: int, low: int, high: int) -> None:
    if not low <= value <= high:
        raise InputError(f"{place}: {value:,} is out of range; use {low:,} to {high:,}")
