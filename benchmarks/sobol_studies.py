"""A whole Sobol study, beside SALib with each model in vectorised NumPy.

Both sides draw the design, run it, and give S1, ST and S2 with 100 resamples for every output at
every time. Neither counts imports or compilation.
"""

import time
import warnings

import numpy as np
from SALib.analyze import sobol as analysis
from SALib.sample import sobol as sampling

import calibrate
from benchmarks import numpy_peer
from benchmarks.scoreboard import Scoreboard, fastest
from calibrate.sensitivity.experiment import ModelExperiment

_SAMPLES, _SEED, _BATCH = 1024, 1, 2048
_BARS = {"climate": 100, "contagion": 20, "supervision": 100}


def _by_salib(model, experiment):
    """The total indices of each column, and the seconds that the runs took."""
    names = experiment.names
    problem = {"num_vars": len(names), "names": names, "bounds": [[0, 1]] * len(names)}
    unit = sampling.sample(problem, _SAMPLES, seed=_SEED)
    began = time.perf_counter()
    parts = [
        numpy_peer.OUTPUTS[model](experiment._values(unit[at : at + _BATCH]), experiment)
        for at in range(0, len(unit), _BATCH)
    ]
    totals, running = {}, time.perf_counter() - began
    for name, over in experiment.over.items():
        paths = np.concatenate([part[name] for part in parts])
        whole = paths[:, -1] if over == "last" else paths.mean(axis=1)
        for at, column in enumerate([whole, *paths.T]):
            if np.ptp(column) > 0:
                totals[name, at] = analysis.analyze(problem, column, seed=_SEED)["ST"]
    return totals, running


def studies(board: Scoreboard) -> None:
    for model in numpy_peer.OUTPUTS:
        experiment = ModelExperiment(calibrate.Study(model))
        table = calibrate.sobol(model, _SAMPLES, seed=_SEED)
        ours = fastest(lambda model=model: calibrate.sobol(model, _SAMPLES, seed=_SEED))
        began = time.perf_counter()
        with warnings.catch_warnings(action="ignore"):
            totals, running = _by_salib(model, experiment)
        theirs = time.perf_counter() - began
        output = experiment.columns[experiment.focus].output
        own = table[(table["output"] == output) & (table["index"] == "ST") & (table["time"] == "")]
        np.testing.assert_allclose(own["value"], totals[output, 0], atol=1e-6)
        detail = f"{ours:.2f} s against {theirs:.1f} s, of which runs {running:.1f} s"
        board.at_least(
            f"{model}: a whole Sobol study, over SALib", theirs / ours, _BARS[model], detail
        )
