"""PyMC, imported without the notices that say nothing to a user of this package."""

import logging
import warnings

_pytensor_log = logging.getLogger("pytensor.configdefaults")
# It warns where there is no C compiler, which nothing here needs.
_pytensor_log.disabled = True
with warnings.catch_warnings():
    warnings.simplefilter("ignore", FutureWarning)
    import pymc as pm
    import pytensor
    import pytensor.tensor as pt
_pytensor_log.disabled = False

__all__ = ["pm", "pt", "pytensor"]
