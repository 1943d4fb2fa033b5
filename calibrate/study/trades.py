"""Each site's trade: the one that the study gives it, the file's, or else the whole firm's."""

from collections.abc import Iterator
from functools import cache

from calibrate._core.errors import InputError, Remedy, unknown
from calibrate._core.notices import Notice
from calibrate.model.definition import Model, Trade
from calibrate.model.names import words
from calibrate.model.table import require_sites
from calibrate.study import notice
from calibrate.study.study import Study

TRADE = "trade"
_NEEDLESS = {"contractor", "contracting", "construction", "work", "trade", "naics", "and", "&"}


def find_trade(model: Model, text: str) -> Trade | None:
    """By its name, or by a NAICS code. A code that has no rate takes that of the group above it."""
    known, key = _by_spelling(model.trades), _spelling(text)
    code = next((each for each in key.split() if each.isdigit()), "")
    above = (known[code[:size]] for size in range(len(code), 0, -1) if code[:size] in known)
    return next(above, known.get(key))


def require_trade(model: Model, text: str, place: str) -> Trade:
    if not model.trades:
        raise InputError(f"{place}: {model.name} knows no trades; give none")
    if (trade := find_trade(model, text)) is None:
        names = (next(iter(each.also_called), each.code) for each in model.trades)
        raise unknown("trade", text, names, place)
    return trade


def trade_of_firm(study: Study) -> Trade | None:
    """None for a model that knows no trades."""
    code = study.options.get(TRADE)
    return next((each for each in study.model.trades if each.code == code), None)


def trades_of(study: Study) -> list[Trade]:
    """In the order of the sites. Empty for a model that knows no trades."""
    table, model, place = study.table, study.model, f"{study.origin}, trades"
    assert table is not None
    given = {
        site: require_trade(model, text, place) for site, text in study.settings.trades.items()
    }
    require_sites(given, table, place)
    if (firm := trade_of_firm(study)) is None:
        return []
    in_file = {site: find_trade(model, text) for site, text in table.trades.items()}
    return [given.get(site) or in_file.get(site) or firm for site in table.sites]


def on_unknown_trades(study: Study) -> Iterator[Notice]:
    """Of the sites whose trade in the file has no rate, and which the study gives no other."""
    table, firm = study.table, trade_of_firm(study)
    assert table is not None
    unplaced = {
        site: text
        for site, text in table.trades.items()
        if site not in study.settings.trades and not find_trade(study.model, text)
    }
    if unplaced and firm:
        remedy = Remedy("Give a site's trade", "trades", {min(unplaced): "roofing"}, example=True)
        facts = {"sites": list(unplaced), "instead": firm.label}
        yield notice("unknown_trades", table.source, remedies=[remedy], **facts)


@cache
def _by_spelling(trades: tuple[Trade, ...]) -> dict[str, Trade]:
    names = {name: each for each in trades for name in (each.code, each.label, *each.also_called)}
    return {_spelling(name): each for name, each in names.items()}


def _spelling(text: str) -> str:
    singular = [word.removesuffix("s") for word in words(text)]
    return " ".join([word for word in singular if word not in _NEEDLESS] or singular)
