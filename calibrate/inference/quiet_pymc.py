"""PyMC, imported without its notices, and without changing the precision of the caller's JAX."""

import logging
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata

import jax

from calibrate._core.process import installed_arviz

_callers_own = "pytensor" in sys.modules
if metadata.version("arviz").startswith("0."):
    # PyMC would import it without our care.
    installed_arviz()
# Another thread sees the setting of the process, and not that of a scope.
with ThreadPoolExecutor(1) as _pool:
    _x64 = _pool.submit(lambda: jax.config.values["jax_enable_x64"]).result()
_pytensor_log = logging.getLogger("pytensor.configdefaults")
# It warns where there is no C compiler, which nothing here needs.
_pytensor_log.disabled = True
with warnings.catch_warnings():
    warnings.simplefilter("ignore", FutureWarning)
    import pymc as pm
    import pytensor
    import pytensor.tensor as pt
    from pytensor.link.jax.dispatch import jax_funcify
_pytensor_log.disabled = False
# That last import switches to float64, once. A program that uses PyMC itself relies on it.
if not _callers_own:
    jax.config.update("jax_enable_x64", _x64)

__all__ = ["jax_funcify", "pm", "pt", "pytensor"]
