"""Sorts the causes in an English log into hazards, so that only counts go further.

Two questions decide: whether it is a person who falls, and whether the text states a drop.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from calibrate._core.errors import InputError, Remedy, unknown
from calibrate._core.notices import Notice
from calibrate.data import notice

HEIGHT, LEVEL, OTHER = "fall_from_height", "same_level_fall", "other"
# A fall of either kind; a text that could hide a fall, such as "unsafe act"; and unknown words.
ANY_FALL, UNSAID, UNREAD = "any fall", "unsaid", "unread"
# A case whose cause is left empty.
BLANK = "blank"
_STATED = (HEIGHT, LEVEL, OTHER)

_FALL = r"fall(s|en|ing)?|fell(?! (ill|sick|asleep))"
_SLIP = r"(slip|trip)(s|ped|ping)?|stumbl\w+|los[st] (\w+ )?footing"
# These are falls only with a drop.
_LEAP = r"jump(s|ed|ing)?|(knocked|thrown|blown|stepped)(?= off)"
_EVENT = re.compile(rf"\b({_FALL}|{_SLIP}|{_LEAP}|ffh|stfs?)\b")
# The words for people are few, and those for things endless, so any other subject is a thing.
_PERSON = (
    r"((co)?worker|employee|person|people|operative|operator|labou?rer|(sub)?contractor|apprentice"
    r"|driver|helper|supervisor|engineer|visitor|victim|casualty|carpenter|joiner|roofer|painter"
    r"|plumber|welder|scaffolder|erector|installer|fitter|fixer|rigger|mason|plasterer|mechanic"
    r"|member|glazier|cleaner|decorator|\w+(worker|layer|ician)|\w*m[ae]n|i|he|she|they|who|ip|ee|iw)s?"
)
_CLAUSE = r"[,;:.]|\b(?:and|or|then|when|while|whilst|after|as|by|from|to|causing|because)\b"
_THING = r"(object|material|debris|load|tool|item|rock|tree|equipment)s?"
_PLACE = r"(height|elevat|\w*ladder|scaffold|roof|platform|edge|opening|skylight|mewp|climb)"
_AFTER_FALLING = r"(from|off|on|onto|in|into|to|at|down|over|through|out|and|or|while|backwards?)"
_DROP = (
    r"\b(lower|different|another|between) levels?|\b(ffh|below)\b"
    # The preposition must be the fall's own: "slipped on oil from a hose" states no drop.
    rf"|\b({_FALL}|{_SLIP}|{_LEAP})( of \w+| \w+(wards?|ly)| \w+ing(?= down))?\W+"
    r"(from|off|through|between|down|out of) (?!(the |a )?(same|standing|slip|trip))\w"
    r"|\bin(to)? (\w+ ){0,2}(\w*hole|pit|trench|excavation|shaft|void|basement)"
    r"|\d ?(ft|feet|foot|m|metres?|meters?|stor\w+|floors)\b"
)
_NO_DROP = r"\b(same|ground|on the|on) level|\bnot (from|at) (a )?height"
_OTHER = (
    r"\b(struck|strik|hit|contact|caught|crush|trap|pinch|collaps|cave|cut|lacerat|punctur|sharp"
    r"|lift|carry|handling|overexert|exertion|strain|sprain|repetit|ergonom|bodily|stress"
    r"|burn|fire|explos|electr|shock|chemical|substance|exposure|dust|fume|noise|sound|heat|cold"
    r"|biolog|radiat|vehic|traffic|transport|collision|plant\b|machin|mechanical|excavat|tool"
    r"|nail|eye|foreign|stepp|animal|insect|bite|violen|assault|drown|asphyx|dropped(?! \d)"
    r"|ill(ness)?\b|sick|other\b|another)"
)
_UNSAID = (
    r"^\W*(n a|na|none|tb[acd])?\W*$|\b(unknown|unspecified|unclassifi|not (known|stated|recorded)"
    r"|investigat|pending|unsafe|human|error|careless|neglig|complacen|inattent|lack of|inadequate"
    r"|poor|failure to|procedure|training|supervision|housekeeping|ppe\b)"
)


def count_hazards(
    causes: Mapping[str, Mapping[str, int]], stated: Mapping[str, Sequence[str]], source: str
) -> tuple[dict[str, dict[str, int]], list[Notice]]:
    """Each site's cases by hazard, from those by cause. `stated` is the study's own sorting."""
    totals = sum((Counter(each) for each in causes.values()), Counter[str]())
    kinds = {cause: hazard_of(cause) if cause else BLANK for cause in totals}
    kinds |= _as_stated(totals, stated)
    by_site = {}
    for site, counts in causes.items():
        by_kind = Counter[str]()
        for cause, count in counts.items():
            by_kind[kinds[cause]] += count
        by_site[site] = dict(sorted(by_kind.items()))
    notices = []
    for kind in (*_STATED, ANY_FALL, UNREAD, UNSAID):
        texts = [cause for cause, _ in totals.most_common() if kinds[cause] == kind]
        if not texts:
            continue
        place_them = Remedy(
            f"Place them under {', '.join(_STATED)}", "hazards", {HEIGHT: ["…"]}, example=True
        )
        notices.append(
            notice(
                "causes_sorted",
                source,
                hazard=kind,
                cases=sum(totals[text] for text in texts),
                quotes=texts,
                remedies=[] if kind in _STATED else [place_them],
            )
        )
    return by_site, notices


def _as_stated(causes: Mapping[str, int], stated: Mapping[str, Sequence[str]]) -> dict[str, str]:
    kinds: dict[str, str] = {}
    for kind, texts in stated.items():
        if kind not in _STATED:
            raise unknown("hazard", kind, _STATED, "hazards")
        if not causes:
            raise InputError(
                "hazards: the data hold no causes; give an event log with a column of them, or "
                "remove this table"
            )
        for text in texts:
            same = [cause for cause in causes if cause.casefold() == text.strip().casefold()]
            if not same:
                raise unknown("cause", text, filter(None, causes), f"hazards.{kind}")
            for cause in same:
                if kinds.setdefault(cause, kind) != kind:
                    raise InputError(f'hazards: "{text}" is under two hazards; keep one')
    return kinds


def hazard_of(cause: str) -> str:
    """What a cause is taken for."""
    text = " ".join(re.sub(r"[^\w,;:.]+|_", " ", cause.casefold()).split())
    events = list(_EVENT.finditer(text))
    if own := _a_persons(text, events):
        return _kind_of_fall(text, text[own.start() :])
    if events or re.search(_OTHER, text):
        return OTHER
    if re.search(r"\bheights?\b", text):
        return HEIGHT
    return UNSAID if re.search(rf"{_UNSAID}|\b{_PLACE}", text) else UNREAD


def _a_persons(text: str, events: list[re.Match[str]]) -> re.Match[str] | None:
    """The first fall, slip or trip that is a person's and not a thing's."""
    person = True
    for event in events:
        word, after = event.group(), text[event.end() :]
        subject = re.sub(r"\b\w+ly\b", "", re.split(_CLAUSE, text[: event.start()])[-1]).strip()
        if _names_a_thing(word, after):
            person = False
        elif subject and re.fullmatch(r"fell|\w+(ed|ing|en|wn)", word):
            # "Lost balance" and "carrying boards" leave the person unsaid.
            person = bool(re.search(rf"\b({_PERSON}(?! s\b)|foot|feet)\b|^(lost|\w+ing) ", subject))
        elif subject or word in ("fall", "falls"):
            person = not re.search(rf"\b{_THING}$", subject)
        if person:
            return event
    return None


def _names_a_thing(word: str, after: str) -> bool:
    """As in "falling pipe", "fall of rock", "fell on a worker" and "slipped disc"."""
    if word in ("falling", "fallen"):
        return bool(re.match(rf" (?!({_AFTER_FALLING}|{_SLIP})\b)[a-z]", after))
    return bool(
        re.match(rf" of (?!(an? |the )?({_PERSON}\b|\d|more|less|over|under))| dis[ck]\b", after)
        or (word == "fell" and re.match(rf" (on|onto) (an? |the )?{_PERSON}\b", after))
    )


def _kind_of_fall(text: str, rest: str) -> str:
    """`rest` is the text from the fall on."""
    level = re.search(_NO_DROP, text)
    drop = re.search(_DROP, re.sub(_NO_DROP, "", rest))
    if level and "same" in level.group():
        return ANY_FALL if re.search(rf"\b{_PLACE}|(lower|different) level", text) else LEVEL
    if drop:
        return HEIGHT
    # What one trips on lies underfoot, even if it is a part of a scaffold.
    if level or re.search(r"\b(trip|stumbl)\w* (on|over)\b", rest):
        return LEVEL
    if re.search(rf"\b{_PLACE}|\bfall (protection|arrest)", text):
        return HEIGHT
    # As the name of a class, "slips, trips and falls" takes in falls from height.
    if re.search(r"^(?=.*\bslip)(?=.*\btrip)(?=.*\bfall)|\bfalls\b|\bstfs?\b", rest):
        return ANY_FALL
    if re.search(rf"\b({_SLIP})\b|\bfell (over|on)\b", rest):
        return LEVEL
    return OTHER if re.match(_LEAP, rest) else ANY_FALL
