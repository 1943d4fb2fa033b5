"""From a study to its posterior: the statistical model, its PyMC form, samplers and diagnostics."""

from calibrate._core.notices import Wording

notice = Wording(__name__)
