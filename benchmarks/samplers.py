"""Our sampler's least bulk ESS a second, beside its peers'. Compilation counts on neither side."""

import copy
import io
import time

import numpy as np
import pandas as pd

import calibrate
from benchmarks.scoreboard import Scoreboard
from calibrate.inference.diagnostics import mixing
from calibrate.inference.problem import build_problem
from calibrate.inference.sampler.nuts import NutsOptions
from calibrate.inference.sampling import fit_and_fitter
from calibrate.settings.study import Sampling
from calibrate.study.registry import find_model

SAMPLING = Sampling(attempts=1)
# What commit 4a1d1d5 reached.
KEPT = {"inspections": 18, "temeke": 78}


def compiled(*study):
    return fit_and_fitter(build_problem(calibrate.Study.load(*study)))


def _runs(fit, sample):
    """The least ESS a second and the draws, for three seeds, from the worst to the best."""
    runs = []
    for seed in (1, 2, 3):
        began = time.perf_counter()
        draws = sample(seed)
        seconds = time.perf_counter() - began
        draws = {name: np.asarray(draws[name]) for name in fit.problem.priors}
        runs.append((min(mixing(each)[1] for each in draws.values()) / seconds, draws))
    return sorted(runs, key=lambda run: run[0])


def _drawn_by(fitter):
    return lambda seed: fitter.fit(fitter.problem, seed, SAMPLING).draws


def scan_and_nutpie(board: Scoreboard) -> None:
    import nutpie

    from benchmarks.scan_peer import scan_model

    for study, bar in KEPT.items():
        fit, fitter = compiled(study)
        peer = nutpie.compile_pymc_model(scan_model(fit))

        def theirs(seed, peer=peer):
            settings = {"draws": SAMPLING.draws, "tune": SAMPLING.warmup, "chains": 4, "cores": 2}
            return nutpie.sample(peer, seed=seed, progress_bar=False, **settings).posterior

        # The peer's best run, as its chains can stick in false modes; our middle one.
        (rate, own), (other, draws) = _runs(fit, _drawn_by(fitter))[1], _runs(fit, theirs)[2]
        gap = max(abs(own[name].mean() - draws[name].mean()) / own[name].std() for name in own)
        what = f"{study}: least ESS a second, over scan and nutpie"
        board.at_least(what, rate / other, bar, f"{rate:.0f} against {other:.1f}")
        board.at_most(f"{study}: gap between their means, in SDs", gap, 0.3)


def blackjax(board: Scoreboard) -> None:
    """Were the library within a quarter of our speed on all of these, it would replace ours."""
    from benchmarks.blackjax_peer import SETTINGS, BlackjaxSampler

    log = pd.read_csv(io.StringIO(find_model("contagion").template()))
    options, shares = NutsOptions(SAMPLING.warmup, SAMPLING.draws, 0.88), []
    for study in (["inspections"], ["temeke"], ["contagion", log]):
        fit, fitter = compiled(*study)
        ours, best = _runs(fit, _drawn_by(fitter))[1][0], 0.0
        for name, settings in SETTINGS.items():
            peer = copy.copy(fitter)
            peer.sampler = BlackjaxSampler(fitter, options, settings)
            peer._others = dict.fromkeys(fitter._others, peer)
            _drawn_by(peer)(0)
            best = max(best, rate := _runs(fit, _drawn_by(peer))[1][0])
            print(f"     {study[0]}: BlackJAX with {name} {rate:.0f}, ours {ours:.0f}", flush=True)
        shares.append(best / ours)
    detail = ", ".join(f"{each:.2f}" for each in shares)
    board.at_most("BlackJAX's ESS a second over ours, at its worst", min(shares), 0.75, detail)
