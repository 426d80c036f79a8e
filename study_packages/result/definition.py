"""All that may leave a site, as one closed type. Only `site_runner.disclosure` fills it."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from fieldtest_core.field_types import Label, Name, ShortLabel
from fieldtest_core.mistakes import MistakeError
from fieldtest_core.strict_model import StrictModel
from models.frozen.model import FrozenModel
from models.metrics.table import METRICS
from phenotypes.language.filters import ConceptId
from phenotypes.language.local_data import VERSION_PATTERN, MappedKind, ObservationEnd
from phenotypes.language.populations import Step
from study_packages.study.contents import MinCell
from study_packages.study.measures import MAX_LEVELS, TIME_TO_OUTCOME
from study_packages.study.models import Count, Share, SplitMeasure

NOISE_SD = 2  # of the noise on each shown count
EXPECTED_GRID = 1.25  # a site with few outcomes gives its expected ones as a power of this
SHARE_WITHOUT_BIRTHS = 0.1  # from which a site says that many of its persons lack a year of birth
_MOST_BLOCKS = 20 + MAX_LEVELS  # twenty by rank, and one more for each threshold

Number = Annotated[float, Field(ge=-1e100, le=1e100)]
Error = Annotated[float, Field(ge=0, le=1e100)]
# What stands for a count that is too small, whose complement is, or that is too close to another. "few" includes none.
Unshown = Literal["few", "nearly_all", "withheld"]
ReleasedShare = Share | Unshown
Reason = Literal[
    "too_few",
    "few_levels",
    "undefined",
    "no_probability",
    "per_person",
    "not_applicable",
    "no_times",
    "not_measured",
    "earlier_rules",
]

# These keys of an analysis may need more than a table of rows holds.
TableRule = Literal[
    "index_dates",
    "follow_up_until",
    "first_entry_only",
    "washout",
    "prior_outcome_lookback",
    "stop_at_outcome",
    "stop_at_exit",
    "min_follow_up",
    "keep_if",
    "require",
    "without_same_day",
]


class Statistic(StrictModel):
    """A value, or the reason why there is none."""

    value: Number | None = None
    se: Error | None = None
    reason: Reason | None = None

    @model_validator(mode="after")
    def _has_a_value_or_a_reason(self) -> Self:
        if (self.value is None) == (self.reason is None):
            raise MistakeError("expected either a value or a reason")
        return self


NOT_MEASURED = Statistic(reason="not_measured")


class Statistics(StrictModel):
    """Holds each row of the table of metrics that leaves a site.

    A metric that is added later takes NOT_MEASURED as its default, so that earlier results still open.
    """

    is_coarse: bool  # the score has so few levels that they come from noisy counts at each, not from the exact rows
    # The cases that complete follow-up would have shown. It is None where censoring is ignored. It depends on the
    # model, because each fifth of risk has a censoring curve of its own.
    estimated_cases: Count | None = None
    auroc: Statistic
    auprc: Statistic
    max_f: Statistic
    expected: Statistic
    intercept: Statistic
    slope: Statistic
    centred_intercept: Statistic
    correlation: Statistic
    brier: Statistic
    scaled_brier: Statistic = NOT_MEASURED
    harrell_c: Statistic = NOT_MEASURED
    wolbers_c: Statistic = NOT_MEASURED

    @model_validator(mode="after")
    def _are_in_range(self) -> Self:
        for key, statistic in self.by_metric().items():
            lowest, highest = METRICS[key].range
            if statistic.value is not None and not lowest <= statistic.value <= highest:
                raise MistakeError("the statistic is outside its range", key)
        return self

    def by_metric(self) -> dict[str, Statistic]:
        return {key: value for key, value in self if isinstance(value, Statistic)}


class Block(StrictModel):
    """Rows that are next to each other in risk."""

    group: Count  # blocks with the same number make up one or more whole deciles
    cases: Count
    non_cases: Count
    estimated_cases: Count | None = None  # by its own rows' follow-up, so the blocks need not add up to the whole
    mean_risk: Number

    @property
    def n(self) -> int:
        return self.cases + self.non_cases


class AtThreshold(StrictModel):
    alerts: Count | Unshown | None = None  # the rows at or above it; results of format 1 do not give them
    is_border: bool  # between two blocks, which then give its sensitivity and the like


class ModelResult(StrictModel):
    statistics: Statistics
    blocks: Annotated[tuple[Block, ...], Field(min_length=1, max_length=_MOST_BLOCKS)]
    thresholds: tuple[AtThreshold, ...] = ()
    associations: dict[Name, Statistic] = {}
    # The estimated cases if follow-up were read in each other way, or None where too few rows would then be left.
    estimated_cases_if: dict[Literal[ObservationEnd, "ignored"], Count | None] = {}


class AttritionLine(StrictModel):
    steps: tuple[Step, ...]  # several, where one alone would show a small loss
    rows: Count  # left after them


class Prevalence(StrictModel):
    """The share of rows in which a predictor is not 0, or in which a value is not missing."""

    share: ReleasedShare
    mean: Number | None = None
    sd: Error | None = None
    step: Error | None = None  # the mean is rounded to a multiple of this
    # The shares of rows with a record whose value could not be used.
    unconvertible: ReleasedShare | None = None
    implausible: ReleasedShare | None = None


class Piece(StrictModel):
    """One or more levels of a subgroup variable."""

    levels: Annotated[tuple[Label, ...], Field(min_length=1)]
    n: Count
    events: Count
    models: dict[Name, Statistics]


class PairedError(StrictModel):
    """The standard error of the difference between two models' AUROCs on the same rows."""

    models: tuple[Name, Name]
    se: Error


class TooFew(StrictModel):
    status: Literal["too_few", "short_follow_up"]  # the second says that too few persons reach the horizon


class FewOutcomes(StrictModel):
    """The site has enough rows, but about a minimum cell of outcomes or fewer."""

    status: Literal["few_outcomes"]
    expected: dict[Name, Error]  # for each model that gives probabilities, within the follow-up that the site has


class CensoredBy(StrictModel):
    quarter: Annotated[int, Field(strict=True, ge=1, le=3)]  # of the horizon
    share: Share  # of the non-cases


class Released(StrictModel):
    status: Literal["released"]
    n: Count
    events: Count
    persons: Count | None = None  # given where enough persons have several rows
    attrition: tuple[AttritionLine, ...]
    predictors: dict[Name, Prevalence]
    # Each required value, among the rows as they were before those without it were dropped.
    before_require: dict[Name, Prevalence] = {}
    short_follow_up: ReleasedShare | None = None  # of the non-cases; these are the censored rows
    censored_by: Annotated[tuple[CensoredBy, ...], Field(max_length=3)] = ()
    competing: ReleasedShare | None = None  # of the non-cases
    models: dict[Name, ModelResult]
    subgroups: dict[Name, tuple[Piece, ...]] = {}  # without pieces where the rules withhold the variable
    comparisons: tuple[PairedError, ...] = ()

    def counts(self) -> Iterator[int]:
        """Yields every count that it states, or that one subtraction gives."""
        yield from (self.events, self.n - self.events, self.persons or 0)
        yield from (before.rows - after.rows for before, after in pairwise(self.attrition))
        for model in self.models.values():
            yield from (count for block in model.blocks for count in (block.cases, block.non_cases))
            for alerts in (item.alerts for item in model.thresholds if isinstance(item.alerts, int)):
                yield from (alerts, self.n - alerts)
        for pieces in self.subgroups.values():
            yield from (count for piece in pieces for count in (piece.events, piece.n - piece.events))

    def adds_up(self) -> bool:
        totals = self.n, self.events
        for model in self.models.values():
            if any(lower.mean_risk > higher.mean_risk for lower, higher in pairwise(model.blocks)):
                return False
            if (sum(block.n for block in model.blocks), sum(block.cases for block in model.blocks)) != totals:
                return False
            estimates = [(block.cases, block.estimated_cases, block.n) for block in model.blocks]
            estimates.append((self.events, model.statistics.estimated_cases, self.n))
            if any(estimated is not None and not seen <= estimated <= n for seen, estimated, n in estimates):
                return False
        for name, pieces in self.subgroups.items():
            repeated = (len(pieces) - 1) * (self.n - self.events) if name == TIME_TO_OUTCOME else 0
            if (
                pieces
                and (sum(piece.n for piece in pieces) - repeated, sum(piece.events for piece in pieces)) != totals
            ):
                return False
        return all(block.n for model in self.models.values() for block in model.blocks)


class HeldOut(StrictModel):
    n: Count
    events: Count
    statistics: Statistics


class Developed(StrictModel):
    """A model that the site has trained, with a profile of the population."""

    status: Literal["developed"]
    n: Count
    events: Count
    estimated_cases: Count | None = None  # with complete follow-up; None where censoring is ignored
    persons: Count | None = None
    setting: Count  # its position among the recipe's
    held_out: HeldOut | None = None  # unless they are too few
    over_splits: dict[SplitMeasure, tuple[Share, Share]] = {}  # a mean and an SD
    shap: dict[Name, Error]
    predictors: dict[Name, Prevalence]
    model: FrozenModel

    def counts(self) -> Iterator[int]:
        cases, others = self.events, self.n - self.events
        yield from (cases, others, self.persons or 0)
        if part := self.held_out:
            yield from (part.events, part.n - part.events, cases - part.events, others - part.n + part.events)


class ResolvedSet(StrictModel):
    concepts: Count
    digest: Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")]


class Vocabulary(StrictModel):
    version: Annotated[str, Field(pattern=VERSION_PATTERN)] | None
    missing: tuple[ConceptId, ...]
    non_standard: tuple[ConceptId, ...]
    concept_sets: dict[Label, ResolvedSet]


class SiteDescription(StrictModel):
    """In the analyst's own words."""

    country: ShortLabel | None = None
    setting: ShortLabel | None = None
    data: ShortLabel | None = None
    years: ShortLabel | None = None


class CountNoise(StrictModel):
    """The SD of the difference between a shown running count and the true one. In format 1, rounding made it."""

    totals: Annotated[float, Field(ge=0, le=100)]
    groups: Annotated[float, Field(ge=0, le=100)]


class Supplied(StrictModel):
    """Says what the site supplied for one analysis, in place of what the runner computes from OMOP data."""

    rows: bool  # with their outcomes and predictors, as a table
    risks: tuple[Name, ...] = ()  # of these models
    is_follow_up_assumed: bool = False  # The table does not say who was lost, so nobody counts as lost.
    rules_left: tuple[TableRule, ...] = ()  # The runner could not apply these to the table, or not wholly.


class Result(StrictModel):
    site: ShortLabel
    description: SiteDescription = SiteDescription()
    sequence: Count  # rises with each result that the site signs
    study_digest: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
    simulated: bool
    runner_version: Annotated[str, Field(pattern=VERSION_PATTERN)]
    min_cell: MinCell
    noise: CountNoise
    observation_ends: ObservationEnd | None = None  # as the site's follow-up was read, unless censoring is ignored
    withheld: tuple[Name, ...] = ()  # the optional parts that the site chose to keep back
    absent_tables: tuple[Name, ...] = ()  # that the study reads, and the site declares that it has nothing for
    lacks_births: bool = False  # many persons have no possible year of birth, in a study that uses age
    derived_tables: tuple[Name, ...] = ()  # the era tables that the site lacks, and that the runner derived
    mapped_kinds: tuple[MappedKind, ...] = ()  # that the site's own map of concepts changed
    mapped_sets: tuple[Label, ...] = ()
    supplied: dict[Name, Supplied] = {}  # by analysis
    vocabulary: Vocabulary
    analyses: dict[Name, Annotated[Released | FewOutcomes | TooFew, Field(discriminator="status")]]
    developed: dict[Name, Annotated[Developed | TooFew, Field(discriminator="status")]] = {}  # by recipe
    members: dict[Name, tuple[ConceptId, ...]] = {}  # of each family, those that a developed model uses

    @model_validator(mode="after")
    def _shows_no_small_count(self) -> Self:
        parts: dict[str, Released | Developed] = {**self.released(), **self.models()}
        for name, part in parts.items():
            if not 0 < part.events < part.n or any(0 != count < self.min_cell for count in part.counts()):
                raise MistakeError(f"it shows a count below the minimum cell of {self.min_cell}", "analyses", name)
        for name, analysis in self.released().items():
            if not analysis.adds_up():
                raise MistakeError(
                    "its blocks or subgroups do not add up to its totals, or are out of order", "analyses", name
                )
        return self

    @property
    def reads_a_database(self) -> bool:
        """Is False if the site supplied the rows of every analysis."""
        return bool(self.developed) or sum(item.rows for item in self.supplied.values()) < len(self.analyses)

    def released(self) -> dict[str, Released]:
        return {name: analysis for name, analysis in self.analyses.items() if isinstance(analysis, Released)}

    def with_few_outcomes(self) -> dict[str, FewOutcomes]:
        return {name: analysis for name, analysis in self.analyses.items() if isinstance(analysis, FewOutcomes)}

    def models(self) -> dict[str, Developed]:
        return {name: item for name, item in self.developed.items() if isinstance(item, Developed)}
