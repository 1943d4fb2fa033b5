"""The review's signals beside a u-chart and Laney's u-chart, on simulated monthly counts.

python -m benchmarks.signals [false_alarms] [doubling]
"""

from dataclasses import dataclass

import numpy as np

from benchmarks.scoreboard import Scoreboard, run_parts
from calibrate.inference.sequential import Record
from calibrate.monitoring.findings import FALSE_ALARMS, HIGH, RUN
from calibrate.monitoring.signals import judge, judge_sites

BEFORE, AFTER = 24, 12
# The share of quiet site-months in which each method is set to signal, for the comparison.
EQUAL_RATE = 0.005


@dataclass(frozen=True)
class Firm:
    name: str
    sites: int
    # The median site's expected cases a month.
    cases: float
    runs: int
    noise: float = 0.2
    season: float = 0.0
    # Each site's random walk in the log rate, over a year.
    wander: float = 0.0

    def record(self, rng, doubled=()):
        """Sites differ in size, and by a log-normal factor in their rates."""
        shape, months = (self.sites, BEFORE + AFTER), np.arange(BEFORE + AFTER)
        many = self.sites > 1
        work = (
            self.cases
            * rng.lognormal(0, 0.5 * many, (self.sites, 1))
            * rng.lognormal(0, 0.2, shape)
        )
        walk = rng.normal(0, self.wander / np.sqrt(12), shape).cumsum(axis=1)
        rate = rng.lognormal(0, 0.4 * many, (self.sites, 1)) * np.exp(walk)
        rate *= np.exp(self.season * np.sin(2 * np.pi * months / 12))
        rate[list(doubled), BEFORE:] *= 2
        expected = work * rate * rng.gamma(self.noise**-2, self.noise**2, shape)
        return Record(rng.poisson(expected).astype(float), work, 1 / 12, True)


FIRMS = (
    Firm("one site, 0.5 cases a month", 1, 0.5, 300),
    Firm("one site, 3 cases a month", 1, 3, 300),
    Firm("one site, 20 cases a month", 1, 20, 300),
    Firm("8 sites, 1 case a month each", 8, 1, 150),
    Firm("40 sites, 0.3 cases a month each", 40, 0.3, 100),
)
HARDER = (
    Firm("200 sites, 0.5 cases a month each", 200, 0.5, 40),
    Firm("one seasonal site, 10 cases a month", 1, 10, 150, season=0.5),
    Firm("8 drifting sites, 3 cases a month each", 8, 3, 100, wander=0.15),
)


def control_charts(record):
    """Each month's z-score on a u-chart and on Laney's, with limits from the earlier months."""
    plain, laney = np.zeros((2, *record.values.shape))
    for month in range(BEFORE, BEFORE + AFTER):
        cases, work = record.values[:, : month + 1], record.exposure[:, : month + 1]
        # Half a case stands in for none, which would give limits of no width.
        centre = np.maximum(cases[:, :-1].sum(axis=1), 0.5) / work[:, :-1].sum(axis=1)
        scores = (cases - centre[:, None] * work) / np.sqrt(centre[:, None] * work)
        sigma = np.abs(np.diff(scores[:, :-1])).mean(axis=1) / 1.128
        plain[:, month] = scores[:, -1]
        laney[:, month] = scores[:, -1] / np.where(cases[:, :-1].any(axis=1), sigma, 1)
    return plain, laney


def alarm_scores(record):
    """[method, site, month] after the change; a higher score is a louder alarm."""
    evidence = judge(record).evidence
    ours = -np.fmin(evidence[HIGH].p, evidence[RUN].p)
    return np.array([ours, *control_charts(record)])[..., BEFORE:]


def with_error(values):
    return np.mean(values), np.std(values, ddof=1) / np.sqrt(len(values))


def false_alarms(board: Scoreboard) -> None:
    for firm in (*FIRMS, *HARDER):
        rng, shares, charts = np.random.default_rng(1), [], []
        for _ in range(firm.runs):
            record = firm.record(rng)
            kinds = np.vstack([each for *_, each in judge_sites(record, FALSE_ALARMS)])
            shares.append((kinds[:, BEFORE:] != "").any(axis=0).mean())
            charts.append(
                (np.abs(control_charts(record))[..., BEFORE:] > 3).any(axis=1).mean(axis=1)
            )
        share, error = with_error(shares)
        plain, laney = np.mean(charts, axis=0)
        detail = f"± {error:.3f}; at three sigma, u-chart {plain:.3f} and Laney {laney:.3f}"
        board.at_most(f"Reviews with a false alarm, {firm.name}", share, FALSE_ALARMS, detail)


def doubling(board: Scoreboard) -> None:
    """The mean month of the first signal. One that never comes counts as month 13."""
    for firm in FIRMS:
        rng, doubled = np.random.default_rng(2), range(max(1, firm.sites // 10))
        quiet = np.hstack([alarm_scores(firm.record(rng)) for _ in range(firm.runs)])
        limits = np.quantile(quiet, 1 - EQUAL_RATE, axis=(1, 2), keepdims=True)
        runs = [alarm_scores(firm.record(rng, doubled))[:, doubled] for _ in range(firm.runs)]
        alarms = np.hstack(runs) > limits
        months = np.where(alarms.any(axis=2), alarms.argmax(axis=2), AFTER) + 1
        ours, plain, laney = months.mean(axis=1)
        later, error = with_error(months[0] - months[1 + (laney < plain)])
        found = ", ".join(f"{each:.0%}" for each in alarms.any(axis=2).mean(axis=1))
        detail = (
            f"± {error:.2f}; ours {ours:.1f}, u-chart {plain:.1f}, Laney {laney:.1f}; "
            f"found within a year {found}"
        )
        board.at_most(f"Months later than the better chart, {firm.name}", later, 0, detail)


if __name__ == "__main__":
    run_parts({each.__name__: each for each in (false_alarms, doubling)})
