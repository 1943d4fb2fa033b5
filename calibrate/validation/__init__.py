"""The checks of a fit: a backtest, cross-validation and prior sensitivity."""

from calibrate._core.notices import Wording

notice = Wording(__name__)
