"""What a site could do, as changes to a model's parameters or outputs."""

from calibrate._core.notices import Wording

notice = Wording(__name__)
