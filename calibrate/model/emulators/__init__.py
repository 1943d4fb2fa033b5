"""Fast, differentiable approximations of a slow model, with a measure of their error."""

from calibrate._core.notices import Wording

notice = Wording(__name__)
