"""The words that a reader sees in place of the names of parameters, series and interventions."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from calibrate._core.words import listed
from calibrate.forecast.fit import Fit
from calibrate.inference.problem import ALL_SITES
from calibrate.interventions import catalogue
from calibrate.interventions.actions import ratio_name, share_name
from calibrate.model.equations import EMULATOR_ERROR
from calibrate.report.words import sentence_case
from calibrate.sensitivity.experiment import NOISE, POSTERIOR
from calibrate.store.results import Results


class Labels(dict[str, str]):
    """Labels by name. A name that has none stands for itself."""

    def __missing__(self, name: str) -> str:
        return name


def _distinct(labels: Mapping[str, str]) -> Labels:
    """Where two names share a label, each keeps its name beside it."""
    counts = Counter(labels.values())
    return Labels(
        {
            name: label if counts[label] == 1 else f"{label} ({name})"
            for name, label in labels.items()
            if label
        }
    )


def of_interventions(fit: Fit) -> Labels:
    return _distinct({each.name: each.label for each in fit.problem.actions})


def of_series(fit: Fit) -> Labels:
    return _distinct({each.column: each.label for each in fit.problem.series})


def of_unknowns(fit: Fit) -> Labels:
    """The parameters, and what is uncertain about the interventions."""
    labels = {name: each.label for name, each in fit.problem.parameters.items()}
    labels[EMULATOR_ERROR] = "Error of the fast stand-in for the equations"
    for action in fit.problem.actions:
        labels |= {action.amount_name(move): f'Size of "{action.label}"' for move in action.moves}
        if action.programme:
            labels[ratio_name(action.programme)] = f'Effect of "{action.programme.label}"'
    for name, hazard in catalogue.hazards().items():
        labels[share_name(name)] = f"{hazard.label}, as a share of cases"
    return _distinct(labels)


def of_factors(results: Results, method: str, about: Mapping[str, Any]) -> Labels:
    """The factors of one method's rows of `sensitivity.csv`."""
    fit, model = results.fit, results.study.model
    if fit is None or about.get("on") != "fit":
        labels = _distinct({each.name: each.label for each in model.parameters})
    elif method == "shapley":
        labels = of_unknowns(fit)
        for each in fit.problem.discrepancy.components:
            if each.innovations(fit.problem.timeline.fitted):
                labels[each.name] = f"{sentence_case(each.words)} in {of_series(fit)[each.column]}"
    else:
        levers = {each.name: each.label for each in fit.problem.whole_ranges}
        labels = Labels(levers if about.get("whole_ranges") else levers | of_interventions(fit))
    return Labels({POSTERIOR: "All that is uncertain", NOISE: "Chance", **labels})


def labelled_ranking(results: Results) -> pd.DataFrame | None:
    return results.tables.get("ranking") if results.fit else None


def whole(table: pd.DataFrame) -> pd.DataFrame:
    """The rows for all sites together, or for the only one."""
    return table[table["site"] == ALL_SITES] if (table["site"] == ALL_SITES).any() else table


def quoted(labels: Iterable[str], most: int = 8) -> str:
    """Labels in a sentence. They are phrases themselves, so each stands in quotes."""
    return listed([f'"{label}"' for label in labels], most)
