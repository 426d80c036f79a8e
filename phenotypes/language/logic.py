"""Reduces criteria to what must be computed.

Names are replaced by their criteria, a group's windows pass down to its members, and similar tests are joined.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from phenotypes.language.criteria import Criterion, Demographic, Group, Records, Related
from phenotypes.language.windows import Timed, Window


@dataclass(frozen=True)
class Scope:
    """Says where a record must lie in relation to an entry."""

    starts: tuple[Window, ...] = ()
    ends: tuple[Window, ...] = ()
    same_visit: bool = False
    any_period: bool = False

    def narrowed(self, timed: Timed) -> "Scope":
        scope = replace(self, starts=self.starts + timed.start_windows(), ends=self.ends + timed.end_windows())
        if not isinstance(timed, Related):
            return scope
        return replace(
            scope, same_visit=self.same_visit or timed.same_visit, any_period=self.any_period or timed.any_period
        )

    def counts_from_end(self) -> bool:
        """Says whether a side of one of its windows is counted from the end of the entry."""
        days = (day for window in (*self.starts, *self.ends) for day in (window.first, window.last))
        return any(day and day.anchor == "end" for day in days)


@dataclass(frozen=True)
class Tally:
    """Counts the records in a scope that are of any of these kinds."""

    records: tuple[Records, ...]
    scope: Scope
    distinct: str | None = None


@dataclass(frozen=True)
class Between:
    """Holds if a tally, or the number of members that hold, is within these bounds."""

    counted: "Tally | tuple[Logic, ...]"
    low: int
    high: int | None


Logic = Between | Demographic
_WHOLE_PERIOD = Scope()


def reduce(criterion: Criterion, named: Mapping[str, Criterion], scope: Scope = _WHOLE_PERIOD) -> Logic:
    if isinstance(criterion, str):
        return reduce(named[criterion], named, scope)
    if isinstance(criterion, Demographic):
        return criterion
    scope = scope.narrowed(criterion)
    if isinstance(criterion, Group):
        return combine([reduce(member, named, scope) for member in criterion.members], *criterion.bounds())
    return Between(Tally((criterion.records(),), scope, criterion.distinct), *criterion.bounds())


def all_of(members: list[Logic]) -> Logic:
    return combine(members, len(members), None)


def combine(members: list[Logic], low: int, high: int | None) -> Logic:
    """Builds the simplest test that between `low` and `high` of the members hold."""
    if high is None and low == 1 == len(members):
        return members[0]
    if (low, high) == (0, 0):
        return _negated(combine(members, 1, None))
    if high is None and low in (1, len(members)):
        # "Any of these exists" and "none of these exists" each need one tally per scope, not one per member.
        is_any = low == 1
        members = _with_shared_tallies(_flattened(members, is_any), (1, None) if is_any else (0, 0))
        if len(members) == 1:
            return members[0]
        return Between(tuple(members), 1 if is_any else len(members), None)
    return Between(tuple(members), low, high)


def _negated(logic: Logic) -> Logic:
    if isinstance(logic, Between) and (logic.low, logic.high) == (1, None):
        return Between(logic.counted, 0, 0)
    return Between((logic,), 0, 0)


def _flattened(members: list[Logic], is_any: bool) -> Iterator[Logic]:
    """Replaces an "any" inside an "any", or an "all" inside an "all", with its own members."""
    for member in members:
        match member:
            case Between(tuple(inner), low, None) if low == (1 if is_any else len(inner)):
                yield from inner
            case _:
                yield member


def _with_shared_tallies(members: Iterable[Logic], bounds: tuple[int, int | None]) -> list[Logic]:
    """Joins the members that have these bounds and the same scope into one."""
    by_scope: dict[Scope, dict[Records, None]] = {}
    others: list[Logic] = []
    for member in members:
        match member:
            case Between(Tally(records, scope, None), low, high) if (low, high) == bounds:
                by_scope.setdefault(scope, {}).update(dict.fromkeys(records))
            case _:
                others.append(member)
    return [*(Between(Tally(tuple(records), scope), *bounds) for scope, records in by_scope.items()), *others]


def leaves(logic: Logic) -> Iterator[Tally | Demographic]:
    if isinstance(logic, Demographic):
        yield logic
    elif isinstance(logic.counted, Tally):
        yield logic.counted
    else:
        for member in logic.counted:
            yield from leaves(member)


def numbered(logic: Logic) -> Iterator[Tally]:
    """Yields the tallies whose number matters, and not only whether it is zero."""
    if isinstance(logic, Demographic):
        return
    if not isinstance(logic.counted, Tally):
        for member in logic.counted:
            yield from numbered(member)
    elif logic.low > 1 or logic.high:
        yield logic.counted


def witnesses(logic: Logic) -> list[Tally] | None:
    """Finds tallies of which one must be above zero if the test holds. Returns None if it can hold with no record."""
    if isinstance(logic, Demographic) or logic.low == 0:
        return None
    if isinstance(logic.counted, Tally):
        return [logic.counted]
    found = sorted(filter(None, map(witnesses, logic.counted)), key=_whole_tables_read)
    # If `low` members must hold, one of any (members - low + 1) of them does.
    enough = max(1, len(logic.counted) - logic.low + 1)
    return [tally for tallies in found[:enough] for tally in tallies] if len(found) >= enough else None


def _whole_tables_read(tallies: list[Tally]) -> int:
    """Counts the selections that no concept set narrows, which are the costly ones."""
    return sum(not (records.concepts or records.source) for tally in tallies for records in tally.records)
