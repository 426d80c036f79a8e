"""Infers the ends of visits and ward stays that have none, or have a placeholder for one."""

import sqlalchemy as sa

from phenotypes.language.domains import DOMAINS, Domain
from phenotypes.sql.dirty_data.placeholders import is_far_end, is_open, is_usual_end
from phenotypes.sql.expressions import Query, Value, add_days, among, stacked, whole
from phenotypes.sql.plan import Plan, Stage

_VISIT = DOMAINS["visit"]
_WARD = DOMAINS["visit_detail"]
VISIT_ID = "visit_occurrence_id"
# With the start date, these tell an open stay from all others. An end is inferred once for stays that share them.
_KEYS = ("open_person", "open_visit", "open_start")
# Inpatient visit, emergency room and inpatient visit, inpatient hospital, intensive care, and critical care facility.
INPATIENT = (9201, 262, 8717, 32037, 581379)
_LONGEST_UNLINKED_STAY = 30  # days


class OpenStays:
    """Builds a stage for each table of stays, which lists its open stays and the day on which each ends.

    As the CDM's conventions advise, a visit ends when its activity does: with the last record that belongs to it.
    An inpatient stay with no such record after its first day takes the records that belong to no visit.
    A ward stay ends when the next one of its visit starts, or else with that visit.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._stages: dict[str, Stage] = {}
        self._open: dict[str, sa.TableClause] = {}
        self._with_activity: dict[str, Domain] = {}

    def note_use_of(self, domain: Domain) -> None:
        """Only the tables that the plan reads anyway are searched for a visit's activity."""
        if (domain.has_visit and domain is not _VISIT) or domain.table == "death":
            self._with_activity[domain.table] = domain

    def joined(self, rows: sa.FromClause, domain: Domain) -> sa.FromClause:
        """Adds the column inferred_end to stays. It is null where nothing says that a stay outlasts its first day."""
        ends = self._table(domain)
        own: list[Value] = [sa.column(name) for name in (domain.person, VISIT_ID, domain.start)]
        return rows.outerjoin(ends, sa.and_(*(ends.c[key] == value for key, value in zip(_KEYS, own, strict=True))))

    def tables(self) -> dict[str, sa.TableClause]:
        """Gives the open stays of each table whose ends the plan uses."""
        return {table: stage.table(_KEYS) for table, stage in self._stages.items()}

    def _table(self, domain: Domain) -> sa.TableClause:
        if domain.table not in self._stages:
            if domain is _WARD:
                self._table(_VISIT)
            # Most sites have none, and a join with an empty stage costs nothing.
            self._open[domain.table] = self._plan.stage("open", f"Reading {domain.table}", self._open_query(domain))
            query = self._ward_ends if domain is _WARD else self._visit_ends
            self._stages[domain.table] = self._plan.growing_stage("open_stays", f"Reading {domain.table}", query)
        return self._stages[domain.table].table([*_KEYS, "inferred_end"])

    def _stays(self, domain: Domain) -> tuple[Value, Value, Value, Value]:
        assert domain.end
        names = domain.person, VISIT_ID, domain.start, domain.end
        person, visit, start, end = self._plan.read(domain.table, *names, optional=True).c
        return person, visit, start, end

    def _open_query(self, domain: Domain) -> Query:
        *keys, start, end = self._stays(domain)
        labelled = (value.label(key) for value, key in zip((*keys, start), _KEYS, strict=True))
        return sa.select(*labelled).where(is_open(start, end)).distinct()

    def _visit_ends(self) -> Query:
        stays = self._open[_VISIT.table]
        began = stays.c.open_start
        no_date = sa.cast(sa.null(), sa.Date)
        dates = [sa.select(stays, began.label("linked"), no_date.label("unlinked"))]
        admitted = self._admissions()
        stay = admitted.c
        for domain in self._with_activity.values():
            person, visit, date = self._activity(domain)
            belongs = _in_visit(stays, person, visit) & ~is_far_end(began, date)
            dates.append(sa.select(stays, date.label("linked"), no_date.label("unlinked")).where(belongs))
            is_unlinked = (person == stay.open_person) & (sa.func.coalesce(visit, whole(0)) == whole(0))
            unlinked = sa.select(*stay[_KEYS], no_date.label("linked"), date.label("unlinked"))
            dates.append(unlinked.where(is_unlinked, date > stay.open_start, date < stay.over_by))
        found = stacked(dates).subquery().c
        linked = sa.func.max(found.linked)
        unlinked_end = sa.func.coalesce(sa.func.max(found.unlinked), linked)
        end = sa.case((linked > found.open_start, linked), else_=unlinked_end)
        return sa.select(*found[_KEYS], end.label("inferred_end")).group_by(*found[_KEYS])

    def _admissions(self) -> sa.CTE:
        """Selects the open inpatient stays. Each is over by the person's next visit, or else after the longest stay."""
        assert _VISIT.concept
        person, visit, concept = self._plan.read(_VISIT.table, _VISIT.person, VISIT_ID, _VISIT.concept, optional=True).c
        of_any_kind = self._open[_VISIT.table].alias()
        is_inpatient = _in_visit(of_any_kind, person, visit) & among(concept, INPATIENT)
        stays = sa.select(of_any_kind).where(is_inpatient).subquery()
        others = self._plan.read(_VISIT.table, _VISIT.person, _VISIT.start, optional=True).alias()
        person, start = others.c
        too_late = add_days(stays.c.open_start, _LONGEST_UNLINKED_STAY + 1)
        is_next = (person == stays.c.open_person) & (start > stays.c.open_start) & (start < too_late)
        over_by = sa.func.min(sa.func.coalesce(start, too_late)).label("over_by")
        return sa.select(stays, over_by).outerjoin_from(stays, others, is_next).group_by(*stays.c).cte("admissions")

    def _activity(self, domain: Domain) -> tuple[Value, Value, Value]:
        """Gives the person, the visit and the last day on which a record shows the person to be there."""
        if not domain.has_visit:
            record = self._plan.read(domain.table, domain.person, domain.start, optional=True).c
            return record[domain.person], sa.cast(sa.null(), sa.BigInteger), record[domain.start]
        if domain is _WARD:
            person, visit, start, end = self._stays(domain)
            return person, visit, sa.case((is_open(start, end), start), else_=end)
        person, visit, start = self._plan.read(domain.table, domain.person, VISIT_ID, domain.start, optional=True).c
        return person, visit, start

    def _ward_ends(self) -> Query:
        stays = self._open[_WARD.table]
        began = stays.c.open_start
        person, visit, start, _ = self._stays(_WARD)
        next_wards = sa.select(stays, start.label("ended")).where(_in_visit(stays, person, visit), start > began)
        person, visit, start, end = self._stays(_VISIT)
        closed = sa.select(stays, end.label("ended")).where(_in_visit(stays, person, visit), ~is_open(start, end))
        visits = self._table(_VISIT).alias().c
        inferred = sa.select(stays, visits.inferred_end.label("ended"))
        inferred = inferred.where(_in_visit(stays, visits.open_person, visits.open_visit))
        unknown = sa.select(stays, sa.cast(sa.null(), sa.Date).label("ended"))
        found = stacked([next_wards, closed, inferred, unknown]).subquery().c
        ended = sa.func.min(sa.case((found.ended >= found.open_start, found.ended)))
        return sa.select(*found[_KEYS], ended.label("inferred_end")).group_by(*found[_KEYS])


def _in_visit(stays: sa.FromClause, person: Value, visit: Value) -> Value:
    return (person == stays.c.open_person) & (visit == stays.c.open_visit)


def stay_end(start: Value, end: Value) -> Value:
    """Gives the end of a stay that has been joined to its inferred end."""
    inferred: Value = sa.func.coalesce(sa.column("inferred_end"), start)
    return sa.case((is_usual_end(start, end), end), (is_open(start, end), inferred), else_=end)
