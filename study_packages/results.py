"""All that may leave a site, as one closed type. `study_packages.disclosure` is what fills it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise
from pathlib import Path
from typing import Annotated, Literal, Self

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic import Field, model_validator

from phenotypes.definition import Definition, Label, MistakeError, Name
from phenotypes.filters import ConceptId
from phenotypes.populations import Step
from phenotypes.vocabulary import VERSION_PATTERN
from study_packages.documents import parse_json
from study_packages.errors import TrustError
from study_packages.files import json_bytes, read_bytes
from study_packages.identities import Identity
from study_packages.packages import Package
from study_packages.signed_files import sign, verify
from study_packages.study import MinCell, ShortLabel

Count = Annotated[int, Field(strict=True, ge=0, le=10**12)]
Share = Annotated[float, Field(ge=0, le=1)]
Reason = Literal["too_coarse", "one_block", "undefined"]

REASONS: dict[str, str] = {
    "too_few": "too few persons with the outcome, or without it, for any number to be released",
    "too_coarse": "the released groups are too coarse to give this value without bias",
    "one_block": "all rows fall in one released group",
    "undefined": "the data do not define it",
    "few": "few or none",
    "nearly_all": "nearly all",
    "withheld": "withheld",
}


class Statistic(Definition):
    """A value, or the reason why there is none."""

    value: float | None = None
    se: Annotated[float, Field(ge=0)] | None = None
    reason: Reason | None = None

    @model_validator(mode="after")
    def _has_a_value_or_a_reason(self) -> Self:
        if (self.value is None) == (self.reason is None):
            raise MistakeError("expected either a value or a reason")
        return self


class Statistics(Definition):
    from_blocks: bool  # computed from the released groups, because the score has so few levels
    auroc: Statistic
    auprc: Statistic
    expected: Statistic

    @model_validator(mode="after")
    def _are_in_range(self) -> Self:
        if not all(0 <= (statistic.value or 0) <= 1 for statistic in (self.auroc, self.auprc)):
            raise MistakeError("an area under a curve lies between 0 and 1")
        return self

    def oe(self, events: int) -> float | None:
        return events / self.expected.value if self.expected.value else None


class Block(Definition):
    """Rows that are next to each other in risk."""

    group: Count  # blocks with the same number make up one or more whole deciles
    cases: Count
    non_cases: Count
    mean_risk: Share

    @property
    def n(self) -> int:
        return self.cases + self.non_cases


@dataclass(frozen=True)
class Decile:
    """One or more deciles of risk, as the blocks give them."""

    deciles: str
    n: int
    events: int
    mean_risk: float
    observed: float


class ModelResult(Definition):
    statistics: Statistics
    blocks: Annotated[tuple[Block, ...], Field(min_length=1, max_length=100)]

    def deciles(self) -> list[Decile]:
        total, before, deciles = sum(block.n for block in self.blocks), 0, []
        for _, group in groupby(self.blocks, key=lambda block: block.group):
            blocks = list(group)
            n, events = sum(block.n for block in blocks), sum(block.cases for block in blocks)
            last = max(1, round(10 * (before + n) / total))
            first = min(last, round(10 * before / total) + 1)
            mean_risk = float(f"{sum(block.n * block.mean_risk for block in blocks) / n:.3g}")
            deciles.append(Decile(str(last) if first == last else f"{first}-{last}", n, events, mean_risk, events / n))
            before += n
        return deciles


class AttritionLine(Definition):
    steps: tuple[Step, ...]  # several, where one alone would show a small loss
    rows: Count  # left after them


class Prevalence(Definition):
    """The share of rows whose value is not 0."""

    share: Share | Literal["few", "nearly_all", "withheld"]
    mean: float | None = None
    sd: float | None = None


class TooFew(Definition):
    status: Literal["too_few"]


class Released(Definition):
    status: Literal["released"]
    n: Count
    events: Count
    persons: Count | None = None  # given where enough persons have several rows
    attrition: tuple[AttritionLine, ...]
    predictors: dict[Name, Prevalence]
    models: dict[Name, ModelResult]

    def counts(self) -> Iterator[int]:
        """Every count that it states, or that one subtraction gives."""
        yield from (self.events, self.n - self.events, self.persons or 0)
        yield from (before.rows - after.rows for before, after in pairwise(self.attrition))
        for model in self.models.values():
            yield from (count for block in model.blocks for count in (block.cases, block.non_cases))


class ResolvedSet(Definition):
    concepts: Count
    digest: Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")]


class Vocabulary(Definition):
    version: Annotated[str, Field(pattern=VERSION_PATTERN)] | None
    missing: tuple[ConceptId, ...]
    non_standard: tuple[ConceptId, ...]
    concept_sets: dict[Label, ResolvedSet]


class Result(Definition):
    site: ShortLabel
    sequence: Count  # rises with each result that the site signs
    study_digest: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
    simulated: bool
    runner_version: Annotated[str, Field(pattern=VERSION_PATTERN)]
    min_cell: MinCell
    rounding_base: Count
    rounded: Literal["nothing", "tables", "everything"]
    vocabulary: Vocabulary
    analyses: dict[Name, Annotated[Released | TooFew, Field(discriminator="status")]]

    @model_validator(mode="after")
    def _shows_no_small_count(self) -> Self:
        for name, analysis in self.released().items():
            if not 0 < analysis.events < analysis.n or any(0 != count < self.min_cell for count in analysis.counts()):
                raise MistakeError(f"it shows a count below the minimum cell of {self.min_cell}", "analyses", name)
            for model in analysis.models.values():
                totals = sum(block.n for block in model.blocks), sum(block.cases for block in model.blocks)
                if totals != (analysis.n, analysis.events) or not all(block.n for block in model.blocks):
                    raise MistakeError("its blocks do not add up to its totals", "analyses", name)
        return self

    def released(self) -> dict[str, Released]:
        return {name: analysis for name, analysis in self.analyses.items() if isinstance(analysis, Released)}


@dataclass(frozen=True)
class SignedResult:
    result: Result
    digest: str
    signer: Identity
    label: str


def pack_result(result: Result, key: Ed25519PrivateKey) -> bytes:
    return sign("result", {"result.json": json_bytes(result.to_written())}, key)


def unpack_result(data: bytes, package: Package, sites: Iterable[Identity], label: str) -> SignedResult:
    verified = verify(data, "result", sites, label)
    result = parse_json(verified.files["result.json"], label).validated(Result)
    if cause := _mismatch(result, verified.signer, package):
        raise TrustError(f"{label}, from '{verified.signer.name}', is refused: {cause}.")
    return SignedResult(result, verified.digest, verified.signer, label)


def open_result(path: Path, package: Package, sites: Iterable[Identity]) -> SignedResult:
    return unpack_result(read_bytes(path), package, sites, str(path))


def _mismatch(result: Result, signer: Identity, package: Package) -> str | None:
    study = package.study
    if result.site != signer.name:
        return f"it claims to be from '{result.site}'"
    if result.study_digest != package.digest:
        return (
            f"it is for another study or version (digest {result.study_digest[:12]}), "
            f"not for {study.name} {study.version} (digest {package.digest[:12]})"
        )
    if result.min_cell < study.min_cell:
        return f"its minimum cell of {result.min_cell} is below the study's {study.min_cell}"
    if (
        result.analyses.keys() != study.analyses.keys()
        or result.vocabulary.concept_sets.keys() - study.concept_sets.keys()
    ):
        return "its analyses or concept sets are not the study's"
    for name, released in result.released().items():
        analysis = study.analyses[name]
        steps = tuple(step for line in released.attrition for step in line.steps)
        found = (tuple(released.models), list(released.predictors), steps)
        if found != (analysis.models, study.predictors_of(name), analysis.steps()):
            return f"the models, predictors or attrition steps of '{name}' are not the study's"
    return None
