"""The periodic review: signals, the year ahead, severity, sites and changes, as tables."""

from calibrate._core.notices import Wording

notice = Wording(__name__)
