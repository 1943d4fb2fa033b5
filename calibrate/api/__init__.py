"""The jobs that the commands and the Python API share."""

from calibrate._core.notices import Wording

notice = Wording(__name__)
