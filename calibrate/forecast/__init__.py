"""From a posterior to forecasts: scenarios, predictive bands, and stacking with baselines."""

from calibrate._core.notices import Wording

notice = Wording(__name__)
