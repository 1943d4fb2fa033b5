"""Every check of a fit that `calibrate validate` makes."""

from calibrate._core.errors import InputError
from calibrate._core.result import Result
from calibrate.forecast.fit import Fit
from calibrate.validation.backtest import backtest
from calibrate.validation.cross_validation import compare_variants, leave_one_out
from calibrate.validation.prior_sensitivity import prior_sensitivity


def validate(fit: Fit) -> list[Result]:
    """The checks' results. One that does not apply is left out."""
    for series in fit.problem.series:
        if series.custom and not series.custom.can_draw:
            raise InputError(
                f"observe.{series.column}: these checks need draws of the data; give draw beside "
                "loglik, or use calibrate.compare"
            )
    found = [backtest(fit), *leave_one_out(fit), compare_variants(fit), prior_sensitivity(fit)]
    return [each for each in found if each is not None]
