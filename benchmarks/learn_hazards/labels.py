"""The hazard of an accident that OSHA investigated, by rules on OSHA's own keywords.

Keywords list all that happened, so the order of the rules decides. No rule reads the headline.
"""


def _keywords(listed: str) -> frozenset[str]:
    return frozenset(keyword.strip() for keyword in listed.split(";"))


_SHOCK = _keywords("electrocuted; electric shock; electric arc; lightning")
_LIVE_PARTS = _keywords(
    """electrical; electrical work; elec circ part--misc; overhead power line; power lines;
    undrgrd power line; electrical fault; electric conductor; electrical cabinet; busbar"""
)
_CAVE_IN = _keywords("cave-in; buried")
_COLLAPSE = _keywords(
    "collapse; structural collapse; building collapse; roof collapse; scaffold collapse"
)
_TRENCH = _keywords("trench; excavation")
_TRAFFIC = _keywords("run over; traffic accident; collision; roll-over")
_DRIVEN = _keywords("motor vehicle; automobile; backing up; back-up alarm; vehicle in gear")
_VEHICLE = _keywords(
    """vehicle; construction vehicle; powered industrial vehicle; industrial truck; truck;
    dump truck; pickup truck; tractor trailer; tractor; loader; front end loader; bulldozer;
    grader; road grader; scraper; skidder; roller--const equip; earthmoving equip; highway;
    traffic control; flagman; flagger"""
)
_DIGGER = _keywords("excavator; backhoe")
_LOAD = _keywords(
    """falling object; flying object; suspended load; unstable load; load shift; backhoe bucket;
    loader bucket; boom; crane boom; rigging; sling; chain; broken chain; broken cable; pipe; beam;
    steel beam; concrete panel; pressure release"""
)
_MOVING_OBJECT = _keywords("falling object; flying object")
_CAUGHT = _keywords("caught between; caught in; caught by; entangled; nip point")
_CRUSHED = _keywords("crushed; crushing; pinned")
_HEIGHT = _keywords(
    """fall protection; roof; roofer; ladder; extension ladder; stepladder; metal ladder;
    fixed ladder; scaffold; scaffolding; mobile scaffold; pump jack scaffold; aerial lift;
    elevated work plat; elevated work platform; work platform; platform; skylight; floor opening;
    floor hole; roof opening; unguarded fl opening; elevator shaft; guardrail; stair; truss; joist;
    decking; steel erection; lanyard; tie-off; descending; tower; trench; excavation"""
)
_SAW = _keywords("saw; circular saw; table saw; electric saw; chain saw; blade; knife; grinder")
_ILLNESS = _keywords("heat exhaustion; heat stroke; heart attack; cardiovasc disease")
_OTHER = _keywords(
    """burn; chemical burn; fire; explosion; heat; cardiac arrest; cardiovasc system; inhalation;
    carbon monoxide; poisoning; toxic fumes; toxic atmosphere; chemical vapor; overexposure; drown;
    drowning; infection; bee sting"""
)


def hazard_by_keywords(listed: str) -> str | None:
    """None if the keywords name no event."""
    said = _keywords(listed)
    # The shock comes first, and a fall only follows from it.
    if said & _SHOCK:
        return "electrical"
    # One who is taken ill may "collapse" or "fall" too.
    if said & _ILLNESS and "fall protection" not in said:
        return "other"
    if said & _CAVE_IN or (said & _COLLAPSE and said & _TRENCH):
        return "collapse"
    if said & _TRAFFIC:
        return "vehicle"
    # As in OIICS, one who goes down with a scaffold or a deck has fallen. "Fall" is also put on
    # things that fall, so beside a blow it needs a high place.
    if "fall" in said and said & _HEIGHT:
        return "fall_from_height"
    if "fall" in said and not said & (_MOVING_OBJECT | _DRIVEN | {"struck by"}):
        return "same_level_fall" if "tripped" in said else "fall_from_height"
    if said & _COLLAPSE:
        return "collapse"
    if _by_a_vehicle(said):
        return "vehicle"
    if said & _MOVING_OBJECT:
        return "struck_by"
    # A cut from one's own saw is no matter for the controls of falling objects or machines.
    if said & _SAW:
        return "other"
    if said & _CAUGHT:
        return "caught_in"
    if "struck by" in said:
        return "struck_by"
    if said & _CRUSHED:
        # In a trench it may have been a machine or the soil.
        return None if said & _TRENCH else "caught_in"
    if said & _LIVE_PARTS and said & {"burn", "explosion"}:
        return "electrical"
    return "other" if said & _OTHER else None


def _by_a_vehicle(said: frozenset[str]) -> bool:
    """Whether the vehicle's own travel did the harm, and not its load or its arm."""
    if "overturn" in said and said & (_VEHICLE | _DIGGER | _DRIVEN):
        return True
    if said & _LOAD:
        return False
    # OSHA counts one who is pinned between a vehicle and a wall as caught between.
    return bool(said & _DRIVEN or ("struck by" in said and said & _VEHICLE)) and not said & _CAUGHT


def hazard_by_first_keyword(listed: str) -> str | None:
    """A cruder labelling that nothing is learned from, to show how far a score rests on rules."""
    said = _keywords(listed)
    in_order = {
        "electrical": _SHOCK,
        "collapse": _CAVE_IN | _COLLAPSE,
        "vehicle": _TRAFFIC | _DRIVEN,
        "fall_from_height": {"fall"},
        "caught_in": _CAUGHT,
        "struck_by": _MOVING_OBJECT | {"struck by"},
    }
    return next((hazard for hazard, keywords in in_order.items() if said & keywords), None)
