"""Our sampler's least bulk ESS a second, beside its peers'. Compilation counts on neither side."""

import time

import numpy as np

import calibrate
from benchmarks.scoreboard import Scoreboard
from calibrate.inference.diagnostics import r_hat_and_ess
from calibrate.inference.problem import build_problem
from calibrate.inference.sampling import sample
from calibrate.settings.study import Sampling

SAMPLING = Sampling(attempts=1)
# The ratios that have been reached, and must be kept.
KEPT = {"inspections": 18, "temeke": 78}


def compiled(*study):
    return sample(build_problem(calibrate.Study.load(*study)))


def _runs(posterior, draw):
    """The least ESS a second and the draws, for three seeds, from the worst to the best."""
    runs = []
    for seed in (1, 2, 3):
        began = time.perf_counter()
        draws = draw(seed)
        seconds = time.perf_counter() - began
        draws = {name: np.asarray(draws[name]) for name in posterior.problem.priors}
        runs.append((min(r_hat_and_ess(each)[1] for each in draws.values()) / seconds, draws))
    return sorted(runs, key=lambda run: run[0])


def _drawn_by(fitter):
    return lambda seed: fitter.fit(fitter.problem, seed, SAMPLING).draws


def scan_and_nutpie(board: Scoreboard) -> None:
    import nutpie

    from benchmarks.scan_peer import scan_model

    for study, bar in KEPT.items():
        posterior, fitter = compiled(study)
        peer = nutpie.compile_pymc_model(scan_model(posterior))

        def theirs(seed, peer=peer):
            settings = {"draws": SAMPLING.draws, "tune": SAMPLING.warmup, "chains": 4, "cores": 2}
            return nutpie.sample(peer, seed=seed, progress_bar=False, **settings).posterior

        # The peer's best run, as its chains can stick in false modes; our middle one.
        (rate, own), (other, draws) = (
            _runs(posterior, _drawn_by(fitter))[1],
            _runs(posterior, theirs)[2],
        )
        gap = max(abs(own[name].mean() - draws[name].mean()) / own[name].std() for name in own)
        what = f"{study}: least ESS a second, over scan and nutpie"
        board.at_least(what, rate / other, bar, f"{rate:.0f} against {other:.1f}")
        board.at_most(f"{study}: gap between their means, in SDs", gap, 0.3)
