"""What leaves of a model that a site has trained. `models.training` holds the model itself to the rules."""

from typing import TYPE_CHECKING

import numpy as np

from fieldtest_core.arrays import BoolArray, FloatArray, IntArray
from fieldtest_core.digits import significant
from models.metrics.follow_up import FollowUp
from models.metrics.samples import Sample
from models.training.protection import in_even_steps
from phenotypes.extraction.rows import Rows
from site_runner.disclosure.counts import NoisyRows, Subset, estimated_cases
from site_runner.disclosure.exact import ExactDevelopment, follow_up_of
from site_runner.disclosure.policy import Policy
from site_runner.disclosure.predictors import PredictorRelease
from site_runner.disclosure.statistics import released_statistics
from study_packages.result.definition import Developed, HeldOut, TooFew
from study_packages.study.adoption import member_name
from study_packages.study.definition import Study

if TYPE_CHECKING:
    from models.training.trainer import Trained  # slow to import

# Of fewer splits, a mean sensitivity or precision would come close to one split's exact counts.
_FEWEST_SPLITS = 5
_WITHOUT_A_THRESHOLD = ("auroc", "auprc")


class TrainingRules:
    """The site's rules, as training asks for them. See `models.training.protection.Protection`."""

    def __init__(self, person_id: IntArray, index_time: IntArray, outcome: BoolArray, policy: Policy) -> None:
        self._person_id = person_id
        self._index_time = index_time
        self._outcome = outcome
        self._policy = policy
        self.min_cell = policy.min_cell

    @classmethod
    def of(cls, rows: Rows, policy: Policy) -> "TrainingRules":
        return cls(rows.person_id, rows.index_time, rows.outcome, policy)

    def allows(self, chosen: BoolArray) -> bool:
        """Says whether a model may tell these rows apart: each class among them is absent, or covers enough persons."""
        classes = (self._person_id[chosen & (self._outcome == outcome)] for outcome in (True, False))
        return bool(chosen.any()) and all(not len(persons) or self._policy.covers(persons) for persons in classes)

    def weights(self, chosen: BoolArray) -> FloatArray:
        """Gives each row its person's secret weight, without which leaves and coefficients give small counts back.

        Each class is then scaled to its shown count, so that chance in the weights does not shift every risk.
        """
        person_id = self._person_id[chosen]
        outcome = self._outcome[chosen]
        if self._policy.is_exact:
            return np.ones(len(outcome))
        weights = in_even_steps(self._policy.secret.person_weights(person_id))
        shown = NoisyRows(person_id, self._index_time[chosen], outcome, self._policy).totals
        for of_class, count in ((outcome, shown.cases), (~outcome, shown.non_cases)):
            weights[of_class] *= max(count, 1) / weights[of_class].sum()
        return in_even_steps(weights)


def follow_up_if_censored(rows: Rows) -> FollowUp | None:
    return follow_up_of(rows.endings) if rows.endings and rows.endings.censored.any() else None


def held_out_sample(rows: Rows, trained: "Trained") -> Sample:
    """Scores the test rows, which get censoring curves of their own."""
    sample = Sample.of(trained.model.risk(rows.predictors, len(rows.outcome)), rows.outcome, rows.person_id)
    if follow_up := follow_up_if_censored(rows):
        sample = sample.followed(follow_up)
    return sample.part(trained.test)


def released_model(exact: ExactDevelopment, recipe: str, policy: Policy) -> Developed | TooFew:
    rows = exact.rows[recipe]
    noisy = NoisyRows.of(rows, policy)
    if noisy.totals_are_allowed and not noisy.reaches_horizon:
        return TooFew(status="short_follow_up")
    if recipe not in exact.trained or not noisy.totals_are_allowed:
        return TooFew(status="too_few")
    study = exact.study
    trained = exact.trained[recipe]
    predictors = {
        name: PredictorRelease(name, study.predictors[name].can_be_missing, rows.predictors, noisy).prevalence()
        for name in trained.model.predictors()
    }
    return Developed.model_validate(
        {
            "status": "developed",
            "n": noisy.totals.n,
            "events": noisy.totals.cases,
            "estimated_cases": estimated_cases(noisy.totals, trained.cases_per_seen_case) if rows.endings else None,
            "persons": noisy.shown_persons(),
            "setting": study.recipes[recipe].settings().index(trained.chosen),
            "model": trained.model.model_copy(update={"examples": ()}),
            "held_out": _held_out(study, rows, noisy, trained),
            "over_splits": _over_splits(trained, TrainingRules.of(rows, policy)),
            "shap": trained.shap,
            "predictors": predictors,
        }
    )


def released_members(exact: ExactDevelopment) -> dict[str, list[int]]:
    """Of each family, only the concepts that a trained model uses may leave."""
    used = {name for trained in exact.trained.values() for name in trained.model.predictors()}
    return {
        family: [concept for concept in concepts if member_name(family, concept) in used]
        for family, concepts in exact.members.items()
    }


def _over_splits(trained: "Trained", rules: TrainingRules) -> dict[str, tuple[float, float]]:
    # With a rare outcome few risks reach 0.5, and a mean sensitivity of 0.009 would say that one case did.
    sides_are_allowed = rules.allows(trained.alerted) and rules.allows(trained.passed)
    return {
        name: (significant(item.mean, 2), significant(item.sd, 1))
        for name, item in trained.repeats.items()
        if item.sd is not None and item.splits >= _FEWEST_SPLITS and (sides_are_allowed or name in _WITHOUT_A_THRESHOLD)
    }


def _held_out(study: Study, rows: Rows, noisy: NoisyRows, trained: "Trained") -> HeldOut | None:
    """The held-out rows and the others are two pieces of the whole. No recipe trains unless both reach the horizon."""
    test = np.flatnonzero(trained.test)
    test_rows = Subset(noisy, test)
    if not test_rows.splits_into_allowed_pieces():
        return None
    shown = test_rows.shown()
    sample = held_out_sample(rows, trained)
    return HeldOut(n=shown.n, events=shown.cases, statistics=released_statistics(sample, noisy, shown, study.measures))
