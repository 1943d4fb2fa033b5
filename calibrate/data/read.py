"""A data file in, one tidy table out: a plan is proposed, and then applied."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date

from calibrate.data.apply.source import DataFile
from calibrate.data.apply.table import apply
from calibrate.data.propose.proposal import Proposal, propose
from calibrate.model.table import Table
from calibrate.settings.data import DataSettings


def read_table(
    file: DataFile, given: DataSettings, today: date, hazards: Mapping[str, Sequence[str]]
) -> tuple[Table, Proposal]:
    """The table, whose notices start with the plan's reasons. `hazards` is the study's table."""
    proposal = propose(file, given, today)
    if proposal.stopped:
        raise proposal.stopped
    table = apply(file, proposal.plan, today, hazards)
    notices = {(each, each.quotes): each for each in (*proposal.reasons, *table.notices)}
    return replace(table, notices=tuple(notices.values())), proposal
