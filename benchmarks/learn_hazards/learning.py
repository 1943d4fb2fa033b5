"""Fits the classifier of hazards to OSHA's headlines and to model-labelled phrases."""

import csv
import tomllib
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import optimize, sparse, special
from threadpoolctl import threadpool_limits

from calibrate.data.hazards import (
    CLASSES,
    PER_LOG_ODDS,
    UNKNOWN,
    Classifier,
    Term,
    Vocabulary,
    words_of,
)

HERE = Path(__file__).parent

# Chosen on the years before the test's, and by cross-validation of the training phrases.
_WORD_SD, _GROUP_SD, _RUN_SD = 3.0, 4.5, 1.5  # of the weights' normal priors
_PHRASE_WEIGHT = 3.0
_MOST_BALANCE = 2.0  # the weight of a rare hazard's headline, against one of a fall
_COPIES, _COPY_WEIGHT = 3, 0.5  # of each everyday phrase, in other contexts
_LEAST_TEXTS = 3  # a word that is in fewer headlines may be a name
_LEAST_WEIGHT = 4  # a run of words with no weight as large as this is dropped
# Stands in the phrases for a person's name, and is never learned as a word.
_NAME = "name"


def read_phrases(file: str) -> pd.DataFrame:
    """Texts, and the index of each one's class."""
    phrases = pd.read_csv(HERE / file, keep_default_na=False)
    names = [class_name(each) for each in CLASSES]
    return phrases.assign(label=phrases.model_labelled_hazard.map(names.index))


def class_name(each: str | None) -> str:
    return (each or "unclear").replace(" ", "_")


def learn(headlines: pd.DataFrame, phrases: pd.DataFrame) -> Classifier:
    """Both tables have a `text` and a `label`."""
    phrases = pd.concat([phrases.assign(weight=_PHRASE_WEIGHT), _in_context(phrases)])
    vocabulary = _vocabulary(headlines.text, phrases.text)
    cases = pd.concat([headlines, phrases])
    terms = [vocabulary.terms(text) for text in cases.text]
    counts = headlines.label.value_counts()
    balance = np.sqrt(counts.max() / headlines.label.map(counts)).clip(upper=_MOST_BALANCE)
    importance = np.concatenate([balance, phrases.weight])
    labels = cases.label.to_numpy()

    words = {(word,) for word in vocabulary}
    written = [each for each, w in zip(terms, cases.weight, strict=True) if w == _PHRASE_WEIGHT]
    kept = sorted(words.union(_common(terms), *written))
    weights = _regress(terms, kept, labels, importance)
    largest = np.abs(weights).max(axis=1)
    kept = [t for t, w in zip(kept, largest, strict=True) if len(t) == 1 or w >= _LEAST_WEIGHT]
    weights = _regress(terms, kept, labels, importance)
    return Classifier(vocabulary, {term: row for row, term in enumerate(kept)}, weights)


def write(classifier: Classifier, path: Path) -> None:
    """One line a term, in order, with each zero left empty. Only a word has a group."""
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["term", "group", *map(class_name, CLASSES)])
        for term, weights in zip(classifier.rows, classifier.weights, strict=True):
            text = " ".join(term)
            _, group = classifier.vocabulary.get(text, ("", ""))
            writer.writerow([text, group, *(int(weight) or "" for weight in weights)])


def _in_context(phrases: pd.DataFrame) -> pd.DataFrame:
    """Copies of the everyday phrases, lengthened as a log would have them."""
    contexts = tomllib.loads((HERE / "contexts.toml").read_text(encoding="utf-8"))
    random = np.random.default_rng(0)
    copies = []
    for phrase in list(phrases[phrases.wording == "everyday"].itertuples()) * _COPIES:
        before, after, injury = (random.choice(each) for each in contexts.values())
        is_event = CLASSES[phrase.label] not in ("other", "overexertion", None)
        ending = injury if is_event and random.random() < 0.7 else after
        joint = random.choice([", ", " and "])
        start = before if random.random() < 0.6 else ""
        copies.append((f"{start} {phrase.text}{joint}{ending}", phrase.label, _COPY_WEIGHT))
    return pd.DataFrame(copies, columns=["text", "label", "weight"])


def _common(texts: list[set]) -> set:
    counts = Counter(each for text in texts for each in text)
    return {each for each, count in counts.items() if count >= _LEAST_TEXTS}


def _vocabulary(headlines: pd.Series, phrases: pd.Series) -> Vocabulary:
    words = _common([set(words_of(text)) for text in headlines]).union(*map(words_of, phrases))
    groups = {word: word for word in words - {_NAME, UNKNOWN}}
    listed = tomllib.loads((HERE / "word_groups.toml").read_text(encoding="utf-8"))
    for group, members in listed.items():
        groups |= {word + "s": f"<{group}>" for word in members.split() if word + "s" in words}
    for group, members in listed.items():
        groups |= dict.fromkeys(members.split(), f"<{group}>")
    return Vocabulary(dict(sorted(groups.items())))


def _prior_sd(term: Term) -> float:
    if len(term) > 1:
        return _RUN_SD
    return _GROUP_SD if term[0].startswith("<") else _WORD_SD


def _regress(
    terms: list[set[Term]], kept: list[Term], labels: np.ndarray, importance: np.ndarray
) -> np.ndarray:
    """Multinomial logistic regression at its posterior mode, rounded as it is stored."""
    columns = {term: column for column, term in enumerate(kept)}
    present = [sorted(columns[term] for term in each if term in columns) for each in terms]
    sizes = np.array([len(each) for each in present])
    design = sparse.csr_array(
        (
            1 / np.sqrt(np.repeat(sizes, sizes)),
            [column for each in present for column in each],
            np.concatenate([[0], sizes.cumsum()]),
        ),
        shape=(len(terms), len(kept)),
    )
    sd = np.array([_prior_sd(term) for term in kept])
    design = design @ sparse.diags_array(sd)
    truth = np.eye(len(CLASSES))[labels]

    def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        log_p = special.log_softmax(design @ flat.reshape(len(kept), -1), axis=1)
        loss = -importance @ (truth * log_p).sum(axis=1) + flat @ flat / 2
        gradient = design.T @ (importance[:, None] * (np.exp(log_p) - truth))
        return loss, gradient.ravel() + flat

    start = np.zeros(len(kept) * len(CLASSES))
    # One thread is quicker here, and sums in the same order each time.
    with threadpool_limits(1):
        fit = optimize.minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B")
    if not fit.success:
        raise RuntimeError(fit.message)
    weights = sd[:, None] * fit.x.reshape(len(kept), -1)
    # A constant in a row changes nothing, and taking off the median leaves most cells empty.
    return np.round(PER_LOG_ODDS * (weights - np.median(weights, axis=1, keepdims=True)))
