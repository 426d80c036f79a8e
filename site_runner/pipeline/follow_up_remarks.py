"""What `site-runner check` says of follow-up: how observation ends at the site, and how each analysis's rows end."""

from collections.abc import Iterator

import numpy as np

from fieldtest_core.wording import counted
from phenotypes.checks.remarks import Remark
from phenotypes.extraction.follow_up.observation_ends import ObservationEnds
from phenotypes.extraction.rows import Rows
from study_packages.result.english import READINGS

TOPIC = "Follow-up"
_SHARE_THAT_MATTERS = 0.1


def site_remarks(ends: ObservationEnds) -> Iterator[Remark]:
    evidence = ends.evidence
    text = f"Here, {READINGS[ends.reading]}."
    if evidence.persons:
        when = "on the day of" if evidence.gap == 0 else f"{counted(evidence.gap, 'day')} after"
        text += (
            f" Of {evidence.persons:,} living persons whose observation ends before the data do, it most often ends "
            f"{when} the last contact: in {evidence.share:.0%}, where chance would give about {evidence.chance:.0%}."
        )
    else:
        text += " No living person with a recorded contact leaves before the data end, so the data give no evidence."
    if ends.reading == evidence.reading:
        yield Remark(TOPIC, f'{text} If that reading is wrong, set "observation_ends" in the site\'s settings.')
    else:
        advice = (
            f"The site's settings overrule the data, which suggest '{evidence.reading}'. Make sure that they are right."
        )
        yield Remark(TOPIC, text, advice)
    yield Remark(TOPIC, f'The data end on {np.datetime64(ends.data_end, "D")}. If not, set "data_end".')
    if ends.deaths:
        yield Remark(TOPIC, f"Deaths are recorded for {counted(ends.deaths, 'person')}.")
    else:
        advice = "Those who died will count as lost or as event-free. Load the death table if you have one."
        yield Remark(TOPIC, "No death is recorded.", advice)


def analysis_remarks(name: str, rows: Rows, min_cell: int, scale: float) -> Iterator[Remark]:
    """`scale` is the number of the site's persons for each one that was read."""
    if not len(rows.outcome):
        return
    if rows.endings is None:
        if (share := rows.cut_short[~rows.outcome].sum() / len(rows.outcome)) > _SHARE_THAT_MATTERS:
            text = f"{name}: {share:.0%} of the rows leave early, and the study counts them as not having the outcome."
            yield Remark(TOPIC, text, "Tell the coordinator, since the report may be unable to judge calibration.")
        return
    endings = rows.endings
    text = (
        f"{name}: of the rows without the outcome, {endings.event_free.sum():,} are followed to the end, "
        f"{endings.competed.sum():,} have a competing event, and {endings.censored.sum():,} are censored."
    )
    advice = ""
    if endings.censored.any() and len(np.unique(rows.person_id[endings.event_free])) * scale < min_cell:
        advice = (
            f"Nothing can be released unless {min_cell} persons are followed to the end. Ask for a shorter horizon."
        )
    yield Remark(TOPIC, text, advice)
