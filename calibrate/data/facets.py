"""A header as its facets: what is counted, whose, actual or planned, for the period or running."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from calibrate.data import WORDS
from calibrate.data.dates import find_year
from calibrate.data.numbers import multiplier
from calibrate.data.rates import find_base
from calibrate.data.vocabulary import PATTERNS, header_words, says
from calibrate.model.layout import CaseClass, Column, Layout, spellings
from calibrate.model.names import compact, folded, split_brackets, words

GROUPS: Mapping[str, Mapping[str, str]] = WORDS["groups"]
_LONGEST_PHRASE = 9
_APART = {"unrelated", "no case", "rolling", "other span"}
# Of the things that one header names, the one that its column holds.
_PRECEDENCE = ("rate", "money", "days", "hours", "count", "trials", "value", "workers")


@dataclass(frozen=True)
class Facets:
    """What a header says of the figures under it."""

    # The model's column that the header names, if any.
    column: Column | None = None
    # The names under which the column knows it.
    names: tuple[str, ...] = ()
    # Whether it names another definition of the thing counted, such as "Accidents".
    stand_in: bool = False
    classes: tuple[CaseClass, ...] = ()
    # Other classes that it says it takes in.
    includes: tuple[CaseClass, ...] = ()
    # By the way of splitting, such as {"employer": "own"}.
    groups: Mapping[str, str] = field(default_factory=dict)
    total: bool = False
    planned: bool = False
    running: bool = False
    rolling: bool = False
    # Plainly something else, such as "Training hours".
    unrelated: bool = False
    # Whether it says that something is no case, as "First aid" does.
    no_case: bool = False
    in_days: bool = False
    # The words that are not understood.
    unknown: tuple[str, ...] = ()

    @property
    def clear(self) -> bool:
        """Whether every word is understood, and none sets the header apart."""
        return not (self.unknown or self.unrelated or len(self.classes) > 1)

    @property
    def usable(self) -> bool:
        return self.clear and not (self.planned or self.running)

    @property
    def qualifies(self) -> bool:
        """Whether it says whose the figures are, or of which time."""
        return bool(self.groups or self.planned or self.running)

    @property
    def people(self) -> str:
        """Whose figures they are: "own", "hired", or nothing where it does not say."""
        return {None: "", "own": "own"}.get(self.groups.get("employer"), "hired")

    @property
    def kind(self) -> str:
        return self.column.kind if self.column else ""


@dataclass(frozen=True)
class _Term:
    """One meaning of a phrase: a qualifier, a group, or a name of a column or of a class."""

    role: str
    # The phrase, as `phrase_key` gives it.
    key: str
    column: Column | None = None
    case_class: CaseClass | None = None
    group: tuple[str, str] | None = None

    @property
    def kind(self) -> str:
        return self.column.kind if self.column else ""


def _singular(word: str) -> str:
    if word.endswith(("days", "ss")) or len(word) < 3:
        return word
    return re.sub(r"(?<=ss)es$|s$", "", re.sub(r"(?<!subb)ies$", "y", word))


def _tokens(text: str) -> list[str]:
    text = re.sub(r">|\+(?=\s*\d)", " over ", re.sub(r"\b(\d)\s*\+", r" over \1 ", text))
    text = re.sub(r"(?i)\bsub.?totals?\b", "total", text.replace("<", " under "))
    text = re.sub(r"['’]s\b", "", text)
    return [_singular(word) for word in header_words(re.sub("[$£€]", " cost ", text))]


def phrase_key(text: str) -> str:
    return "".join(_tokens(text))


def _terms(layout: Layout) -> Iterator[_Term]:
    def called(names: Iterable[str], role: str, **meaning: Any) -> list[_Term]:
        return [_Term(role, phrase_key(name), **meaning) for name in names]

    for column in (*layout.columns, *layout.outcomes):
        yield from called((column.name, *column.aliases), "alias", column=column)
        yield from called(column.stand_ins, "stand-in", column=column)
        for each in column.classes:
            yield from called((each.name, *each.aliases), "class", column=column, case_class=each)
    for split, groups in GROUPS.items():
        for group, names in groups.items():
            yield from called(spellings(names), "group", group=(split, group))
    for role, names in WORDS["qualifiers"].items():
        yield from called(spellings(names), role)
    yield from called(layout.non_cases, "no case")
    yield from called(layout.unrelated, "unrelated")


class Vocabulary:
    """Reads headers by a model's names for things, and by the words that qualify them."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self._phrases: dict[str, list[_Term]] = {}
        for term in _terms(layout):
            meanings = self._phrases.setdefault(term.key, [])
            # The model's own names come first, and only a group may share one.
            if term.column or term.group or not meanings:
                meanings.append(term)
        self._read: dict[str, Facets] = {}

    def __call__(self, header: str) -> Facets:
        if header not in self._read:
            self._read[header] = self._facets(header) if len(header) < 200 else Facets()
        return self._read[header]

    def is_name(self, header: str) -> bool:
        """Whether the header is one of the model's names as it stands."""
        return any(term.column for term in self._phrases.get(phrase_key(header), ()))

    def _facets(self, header: str) -> Facets:
        text = re.sub(PATTERNS["enumeration"], " ", multiplier(header)[1])
        bare = {compact(text), compact(split_brackets(text)[0])}
        for column in self.layout.columns:
            # A user's own output may be followed by any unit.
            if column.kind == "value" and not column.aliases and compact(column.name) in bare:
                return Facets(column)
        if not self.layout.cases:
            return self._of_words(text)
        text = _without_initials(re.sub(PATTERNS["telling_unit"], r" \1 ", text))
        base, rest = find_base(text)
        # "MH" is short for man-hours, and not for a million of them.
        if base and base.size >= 100 and not self.is_name(text):
            # "Recordables per million hours" is a rate, though it does not say so.
            facets = self._of_words(rest)
            if facets.kind == "hours":
                return replace(facets, unknown=(base.label,))
            return facets if facets.kind == "rate" else self._of_words(f"{rest} rate")
        if (scope := re.search(PATTERNS["scope"], text)) and not self.is_name(text):
            head, tail = self._of_words(text[: scope.start()]), self._of_words(text[scope.end() :])
            return _with_scope(head, tail, includes=bool(scope[1]))
        return self._of_words(text)

    def _of_words(self, text: str) -> Facets:
        terms, unknown = self._cut(_tokens(text))
        roles = {term.role for term in terms}
        facets = _measure(terms, self.layout)
        groups, several = _groups(terms, facets, bool(re.search(r"\band\b|[&+/]", folded(text))))
        averaged = "average" in roles and facets.kind not in ("workers", "rate", "value")
        if facets.kind == "money" and "setting" in roles and all(t.kind != "count" for t in terms):
            roles.add("unrelated")
        return replace(
            facets,
            groups=groups,
            total=several or "total" in roles or says("sum", text),
            planned="planned" in roles,
            in_days="days" in roles,
            running=bool(roles & {"running", "rolling", "other span"}),
            rolling="rolling" in roles,
            unrelated=facets.unrelated or bool(roles & _APART) or averaged,
            no_case="no case" in roles,
            unknown=(*facets.unknown, *unknown),
        )

    def _cut(self, tokens: Sequence[str]) -> tuple[list[_Term], list[str]]:
        """The meanings of the longest known phrases, and the words left over."""
        terms: list[_Term] = []
        unknown, start = [], 0
        while start < len(tokens):
            ends = range(min(len(tokens), start + _LONGEST_PHRASE), start, -1)
            end = next((end for end in ends if "".join(tokens[start:end]) in self._phrases), None)
            found = self._phrases["".join(tokens[start:end])] if end else self._pair(tokens[start])
            terms += found
            unknown += [] if found else [tokens[start]]
            start = end or start + 1
        return terms, unknown

    def _pair(self, word: str) -> list[_Term]:
        """Two phrases that were typed as one word, such as "ownhours"."""
        for cut in range(3, len(word) - 2):
            first, second = (
                self._phrases.get(part) for part in (_singular(word[:cut]), word[cut:])
            )
            if first and second and any(term.column for term in (*first, *second)):
                return [*first, *second]
        return []


@lru_cache(maxsize=8)
def vocabulary_of(layout: Layout) -> Vocabulary:
    return Vocabulary(layout)


def is_plan(name: str, vocabulary: Vocabulary) -> bool:
    facets = vocabulary(find_year(name)[1])
    return (facets.planned or facets.running) and not facets.unknown


def definition_of(column: Column, facets: Sequence[Facets], headers: Sequence[str]) -> str | None:
    """What the headers count between them, if not the column. Unknown ones are taken on trust."""
    if not all((each.column is column or each.classes) and each.clear for each in facets):
        return None
    if column.kind == "hours":
        is_part = len(facets) == 1 and bool(facets[0].people)
    else:
        is_part = all(each.stand_in or each.classes for each in facets)
    classes = {each for known in facets for each in known.classes}
    for known in column.definitions:
        if known.is_met_by(classes) and (not known.label or classes <= set(known.classes)):
            return known.label
    return " + ".join(sorted(" ".join(words(each)) for each in headers)) if is_part else None


def _without_initials(header: str) -> str:
    """Such as those of "Medical aid (MA)"."""
    rest, brackets = split_brackets(header)
    initials = "".join(word[0] for word in words(rest))
    return rest if len(brackets) == 1 and _singular(compact(brackets[0])) == initials else header


def _with_scope(head: Facets, tail: Facets, includes: bool) -> Facets:
    """Of a header such as "Hours (including subcontractors)"."""
    if head.kind == "count" and (tail.classes or (includes and not tail.groups)):
        others = tail.classes if includes else ()
        return replace(head, unknown=(*head.unknown, "including"), includes=others)
    if includes:
        return replace(head, total=True, groups={} if "employer" in tail.groups else head.groups)
    splits = tail.groups.keys() & {"employer", "pay"}
    return replace(head, groups={**head.groups, **{at: next(iter(GROUPS[at])) for at in splits}})


def _measure(terms: Sequence[_Term], layout: Layout) -> Facets:
    """What is counted, where the words name one or more of the model's columns."""
    named = _without_nouns([term for term in terms if term.column])
    in_days = any(term.role == "days" for term in terms)
    if not named:
        return Facets(unrelated=in_days)
    columns = dict.fromkeys(filter(None, (term.column for term in named)))
    column, *others = sorted(columns, key=lambda each: _PRECEDENCE.index(each.kind))
    facets = _named_as(column, named)
    if in_days and column.kind == "count":
        return _days(facets.classes, layout)
    if in_days and column.kind == "workers":
        return replace(facets, unknown=("days",))
    return _among(facets, [other for other in others if other.kind != "workers"])


def _named_as(column: Column, named: Sequence[_Term]) -> Facets:
    classes = tuple(dict.fromkeys(filter(None, (term.case_class for term in named))))
    classes = tuple(each for each in classes if not each.residual) or classes
    if len(classes) > 1 and any(not k.label and k.is_met_by(classes) for k in column.definitions):
        # The header spells out what the total is made of.
        return Facets(column)
    own = [term for term in named if term.column is column]
    stand_in = not classes and any(term.role == "stand-in" for term in own)
    return Facets(column, tuple(term.key for term in own), stand_in, classes)


def _without_nouns(named: list[_Term]) -> list[_Term]:
    """A word such as "cases" only says that another is a count: "cases with days away"."""
    nouns = [term for term in named if term.role == "stand-in" and term.kind == "count"]
    if not any(term.kind in ("count", "days", "money") for term in named if term not in nouns):
        return named
    of_days = {term.key for term in named if term.kind == "days"}
    of_class = {term.key for term in named if term.case_class}
    counts_cases = of_days <= of_class and bool(nouns or of_class - of_days)
    kept = [term for term in named if term not in nouns]
    return [term for term in kept if term.kind != "days"] if counts_cases else kept


def _days(classes: tuple[CaseClass, ...], layout: Layout) -> Facets:
    """The days of a class, which are days lost if the class is one of absence."""
    for column in layout.outcomes:
        if column.kind == "days" and any(set(column.aliases) & set(c.aliases) for c in classes):
            return Facets(column)
    return Facets(unrelated=True)


def _among(facets: Facets, others: Sequence[Column]) -> Facets:
    """The facets of a header that names further columns: "Near miss rate", "Lost time hours"."""
    if not others:
        return facets
    if facets.kind in ("rate", "hours"):
        return replace(facets, unrelated=True, classes=())
    if facets.kind == "days" and facets.classes:
        # "Days away" may count days or cases. "Days lost to LTIs" counts days.
        own = {phrase_key(name) for name in facets.classes[0].aliases}
        return facets if own >= set(facets.names) else replace(facets, classes=())
    return replace(facets, unknown=tuple(other.name for other in others))


def _groups(terms: Sequence[_Term], facets: Facets, joined: bool) -> tuple[dict[str, str], bool]:
    """Whose figures they are, and whether the header adds several groups up."""
    named = [term for term in terms if term.group]
    if facets.kind == "workers" and {*facets.names} <= {term.key for term in named}:
        # "Employees" alone says what is counted, and not whose.
        named = [term for term in named if term.key != facets.names[-1]]
    found = [term.group for term in named if term.group]
    if facets.kind == "hours" and any(term.role == "days" for term in terms):
        found.append(("shift", "day"))
    groups, several = {}, False
    for split, known in GROUPS.items():
        held = [group for group in known if (split, group) in found]
        if len(held) > 1 and joined:
            several = True
        elif held:
            # "Subcontractor staff" are the subcontractor's.
            groups[split] = held[:2][-1]
    return groups, several
