"""Scores the classifier of hazards on later years, then learns from all and writes its weights.

    python -m benchmarks.learn_hazards FOLDER

FOLDER holds osha_accidents.csv: the dates, headlines and keywords of construction accidents that
OSHA investigated, from github.com/pikaybh/osha-dataset. The phrases in this folder are
model-labelled. Those in test_phrases.csv are never learned from, and settings are chosen on the
validation years alone. An unclear answer counts as a miss.
"""

import sys
from pathlib import Path

import pandas as pd

from benchmarks.learn_hazards.labels import hazard_by_first_keyword, hazard_by_keywords
from benchmarks.learn_hazards.learning import class_name, learn, read_phrases, write
from calibrate.data.hazards import CLASSES, WEIGHTS, Classifier

SEVERE = ["fall_from_height", "struck_by", "caught_in", "vehicle", "electrical", "collapse"]
SPANS = {"Validation": (2012, 2016), "Test": (2017, 2017)}


def read_accidents(folder: Path) -> pd.DataFrame:
    table = pd.read_csv(folder / "osha_accidents.csv", parse_dates=["date"])
    return pd.DataFrame(
        {
            "year": table.date.dt.year,
            "text": table.headline,
            "hazard": table.keywords.map(hazard_by_keywords),
            "crude": table.keywords.map(hazard_by_first_keyword),
        }
    )


def report(title: str, classifier: Classifier, texts: pd.Series, truth: pd.Series) -> None:
    """Prints the shares that are right and unclear, leaving out texts with no label."""
    found = pd.Series(map(class_name, classifier.classify(texts.tolist())), texts.index)
    answers = pd.DataFrame({"right": found == truth, "unclear": found == "unclear"})
    answers["wrong"] = ~answers.right & ~answers.unclear
    shares = answers.groupby(truth).mean().assign(cases=truth.value_counts())
    shares.loc["all"] = [*answers[truth.notna()].mean(), truth.count()]
    print(f"\n{title}\n{shares.astype({'cases': int}).round(3).rename_axis(None).to_string()}")
    print(f"Mean over the six severe hazards: {shares.right[SEVERE].mean():.3f}")


def main(folder: Path) -> None:
    accidents, phrases = read_accidents(folder), read_phrases("phrases.csv")
    labelled = accidents.dropna(subset="hazard")
    labelled = labelled.assign(label=labelled.hazard.map(CLASSES.index))
    print(f"The rules label {len(labelled)} of {len(accidents)} accidents.")
    for name, (first, last) in SPANS.items():
        classifier = learn(labelled[labelled.year < first], phrases)
        later = accidents[accidents.year.between(first, last)]
        title = f"{name}: {first} to {last}, learned from earlier years"
        report(title, classifier, later.text, later.hazard)
        report("The same, by the cruder labels", classifier, later.text, later.crude)

    classifier = learn(labelled, phrases)
    write(classifier, Path(str(WEIGHTS)))
    test = read_phrases("test_phrases.csv")
    title = "Everyday test phrases, by the weights that ship"
    report(title, classifier, test.text, test.model_labelled_hazard)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
