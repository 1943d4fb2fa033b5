"""The PyMC model, the sampler, emulators and diagnostics."""

from calibrate._core.notices import Wording

notice = Wording(__name__)
