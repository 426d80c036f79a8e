"""Turns the stored columns of a record into its attributes, such as its end date or its age."""

import datetime
from functools import cached_property

import sqlalchemy as sa

from phenotypes.language.criteria import Records
from phenotypes.language.domains import DOMAINS
from phenotypes.language.windows import DAY, HOUR
from phenotypes.sql.dirty_data.open_stays import VISIT_ID, stay_end
from phenotypes.sql.dirty_data.placeholders import stated_end
from phenotypes.sql.expressions import Value, add_days, age_on, among, date_value, days_between, whole
from phenotypes.sql.signs import OPERATOR, SOURCE_TEXT, beyond, has_signs, sign_of
from phenotypes.sql.times import add_seconds, end_of_day, time_on, time_or_clock

_OPEN_END = datetime.date(2099, 12, 31)
_ABNORMAL_RESULTS = (4155142, 4155143)


class RecordAttributes:
    """Gives a record's attributes as expressions, and notes which of the table's columns they need."""

    def __init__(self, records: Records) -> None:
        self._shift = records.shift
        self.domain = DOMAINS[records.domain]
        self.columns: dict[str, None] = {}
        self._is_basic = records.basic_columns
        self._end = None if self.domain.end_is_optional and self._is_basic else self.domain.end
        self._has_signs = has_signs(records)
        self.clock = None if self._is_basic else self.domain.clock
        self._optional: set[str] = set()
        self.needs_inferred_end = False
        self.needs_birth_year = False
        self.needs_timed_since = False

    def column(self, name: str | None) -> Value:
        assert name
        self.columns[name] = None
        return sa.column(name)

    def needed_columns(self) -> list[str]:
        """Lists the columns noted so far, without those that only refine a record where the site has them."""
        return [name for name in self.columns if name not in self._optional]

    @cached_property
    def _sign(self) -> Value:
        if OPERATOR not in self.columns:
            self._optional.add(OPERATOR)
        return sign_of(self.column(OPERATOR), self.column(SOURCE_TEXT))

    def tested(self, name: str) -> Value:
        """Gives an attribute as a filter sees it. A result such as "<50" lies just beyond its number."""
        if name == "operator":
            self._optional.discard(OPERATOR)
        if name == "value" and self._has_signs:
            return beyond(self[name], self._sign)
        return self[name]

    @cached_property
    def _recorded_end(self) -> Value:
        start = self.column(self.domain.start)
        rule = self.domain.missing_end
        if rule == "stay":
            self.needs_inferred_end = True
            self.column(self.domain.person)
            self.column(VISIT_ID)
            return stay_end(start, self.column(self._end))
        ends = [stated_end(start, self.column(self._end))] if self._end else []
        if rule == "days_supply":
            ends.append(add_days(start, self.column("days_supply")))
        if rule:
            ends.append(date_value(_OPEN_END) if rule == "open" else add_days(start, 1))
        return sa.func.coalesce(*ends) if len(ends) > 1 else ends[0]

    def _anchor(self, side: str) -> tuple[str, int]:
        """Says which of the record's own dates gives its start or its end, and how many days are added to it."""
        if self._shift is None:
            return side, 0
        day = self._shift.start if side == "start" else self._shift.end
        return day.anchor, day.offset

    def _date(self, side: str) -> Value:
        anchor, offset = self._anchor(side)
        return add_days(self.column(self.domain.start) if anchor == "start" else self._recorded_end, offset)

    def _time(self, side: str) -> Value:
        anchor, offset = self._anchor(side)
        domain = self.domain
        date = self.column(domain.start) if anchor == "start" else self._recorded_end
        column = domain.start if anchor == "start" else self._end
        if not (column and domain.has_times):
            return add_seconds(end_of_day(date), offset * DAY)
        # The CDM writes an unknown time as midnight. Midnight counts as a real time only if the concept had times of
        # day on an earlier date, so that no later record can change a predictor.
        first_second = whole(1)
        if domain.charted:
            self.needs_timed_since = True
            first_second = sa.case((sa.column("timed_since") < date, whole(0)), else_=whole(1))
        time = self.column(f"{column}time")
        if self.clock:
            time = time_or_clock(date, time, self.column(self.clock))
        return add_seconds(time_on(date, time, first_second), offset * DAY)

    def __getitem__(self, name: str) -> Value:
        domain = self.domain
        match name:
            case "person_id":
                return self.column(domain.person)
            case "period_start" | "period_end" | "set_id":
                return self.column(name)
            case "record_id":
                return self.column(domain.record_id)
            case "source":
                return self.column(domain.source)
            case "concept":
                # A death has one cause even where none is recorded.
                concept = self.column(domain.concept)
                return sa.func.coalesce(concept, whole(0)) if domain.table == "death" else concept
            case "visit_id":
                return self.column("visit_occurrence_id") if domain.has_visit else sa.cast(sa.null(), sa.BigInteger)
            case "start_date" | "end_date":
                return self._date(name.removesuffix("_date"))
            case "start_time" | "end_time":
                return self._time(name.removesuffix("_time"))
            case "length_hours":
                return sa.cast(self["end_time"] - self["start_time"], sa.Double).op("/")(whole(HOUR))
            case "length":
                return days_between(self["start_date"], self["end_date"])
            case "age" | "age_at_end":
                self.needs_birth_year = True
                return age_on(self._date("start" if name == "age" else "end"), sa.column("birth_year"))
            case "range_low_ratio" | "range_high_ratio":
                return self.tested("value").op("/")(sa.func.nullif(self[name.removesuffix("_ratio")], whole(0)))
            case "sign":
                return self._sign
            case "below_range" | "in_range" | "above_range":
                # As in FeatureExtraction, a record needs both limits, and is in range if it has no value.
                value = self.tested("value")
                group = sa.case(
                    (self["range_low"].is_(None) | self["range_high"].is_(None), sa.null()),
                    (value < self["range_low"], whole(0)),
                    (value > self["range_high"], whole(2)),
                    else_=whole(1),
                )
                return group == whole(("below_range", "in_range", "above_range").index(name))
            case "unit_digits":
                # Not every database has a remainder operator.
                thousands = sa.func.floor(sa.cast(self["unit"], sa.Double).op("/")(whole(1000)))
                return self["unit"] - thousands * whole(1000)
            case "abnormal":
                value = self.tested("value")
                outside = (value < self["range_low"]) | (value > self["range_high"])
                return outside | among(self["result"], _ABNORMAL_RESULTS)
        return self.column(domain.attributes[name].column)
