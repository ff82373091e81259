"""Whether a new model replaces the active one, and the sentence that says why."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Literal, TypeAlias

from recengine.contest import Entrant
from recengine.evaluation.comparison import CONFIDENCE, FEWEST_FOR_A_TIE, Comparison
from recengine.evaluation.exam import Exam
from recengine.evaluation.metrics import ERRORS
from recengine.options import Options

Policy: TypeAlias = Literal["if-not-worse", "if-first", "always", "never"]
Code: TypeAlias = Literal[
    "first",
    "not-worse",
    "same-recipe",
    "always",
    "never",
    "not-first",
    "below-floor",
    "constraints",
    "worse",
    "unclear",
    "not-compared",
]

_GOES_LIVE = ("first", "not-worse", "same-recipe", "always")
_BASELINES = {
    "active": "the active model's recipe",
    "popularity": "popularity",
    "meanRating": "the mean rating",
}
_VERDICTS = {
    "better": "better than",
    "level": "level with",
    "worse": "worse than",
    "unclear": "not clearly different from",
}


class Promotion(Options):
    policy: Policy
    promoted: bool
    code: Code
    reason: str
    below_floor: bool


def decide(
    model: Entrant,
    active: Entrant | None,
    exam: Exam | None,
    policy: Policy = "if-not-worse",
    floor: float | None = None,
    unmet: Sequence[str] = (),
) -> Promotion:
    """`exam` is None if the data is too small for one. `unmet` names the constraints that it breaks."""
    if floor is not None and exam is not None and (miss := _missed_floor(exam, floor)):
        code: Code = "below-floor"
        why = miss
    elif policy == "never":
        code, why = "never", "the job asked never to promote it"
    elif active is None:
        code, why = "first", "it is the dataset's first model"
    elif policy == "always":
        code, why = "always", "the job asked always to promote it"
    elif policy == "if-first":
        code, why = "not-first", "another model is active, and the job did not ask to replace it"
    elif unmet:
        code, why = "constraints", f"it breaks a constraint: {'; '.join(unmet)}"
    else:
        code, why = _judge(model, active, exam)
    promoted = code in _GOES_LIVE
    sentences = [f"It {'went' if promoted else 'did not go'} live, because {why}."]
    if unmet and code != "constraints":
        sentences.append(f"It breaks a constraint: {'; '.join(unmet)}.")
    if exam is not None:
        sentences += filter(None, [exam.active_error, *_in_words(exam.comparisons)])
    return Promotion(
        policy=policy,
        promoted=promoted,
        code=code,
        reason=" ".join(sentences),
        below_floor=code == "below-floor",
    )


def _missed_floor(exam: Exam, floor: float) -> str | None:
    side = "above" if exam.metric.is_error else "below"
    is_missed = exam.value > floor if exam.metric.is_error else exam.value < floor
    return f"its {exam.metric} of {exam.value:.4f} is {side} {floor:g}" if is_missed else None


def _judge(model: Entrant, active: Entrant, exam: Exam | None) -> tuple[Code, str]:
    if model == active:
        return "same-recipe", "it is the active model's recipe, trained on the latest data"
    if exam is None:
        return "not-compared", "the data is too small to hold any out for a comparison"
    if "active" not in exam.answers:
        return "not-compared", "it could not be compared with the active model"
    if active.metric in ERRORS and not model.predicts_ratings:
        return (
            "not-compared",
            "the active model was chosen to predict ratings, and it predicts none",
        )
    with_active, with_baseline = exam.comparisons
    for comparison in (with_active, with_baseline):
        if comparison.verdict == "worse":
            return "worse", f"it is worse than {_BASELINES[comparison.against]}"
    if with_active.verdict != "unclear":
        baseline = _BASELINES[with_baseline.against]
        return "not-worse", f"it is no worse than {_BASELINES['active']} or {baseline}"
    if with_active.users < FEWEST_FOR_A_TIE:
        return "unclear", "too few users could be held out to show that it is no worse"
    if with_active.value == with_active.baseline == 0:
        return "unclear", "neither it nor the active model's recipe found any held-out item"
    return "unclear", "it scored below the active model's recipe, and that may be more than chance"


def _in_words(comparisons: Sequence[Comparison]) -> Iterator[str]:
    """A sentence for each metric."""
    for (metric, users, value), same in groupby(
        comparisons, lambda c: (c.metric, c.users, c.value)
    ):
        yield (
            f"Its {metric} on {users:,} held-out user{'s' * (users != 1)} is {value:.4f}: "
            f"{', and '.join(map(_beside, same))}."
        )


def _beside(comparison: Comparison) -> str:
    verdict, rival = _VERDICTS[comparison.verdict], _BASELINES[comparison.against]
    words = f"{verdict} {rival} at {comparison.baseline:.4f}"
    if comparison.interval is None:
        return words
    low, high = comparison.interval
    interval = f"{CONFIDENCE:.0%} interval {low:+.4f} to {high:+.4f}"
    return f"{words} ({comparison.difference:+.4f}; {interval})"
