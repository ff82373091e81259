"""What a search did, for a person to read."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from recengine.search.trials import Trial


def best_so_far(trials: Sequence[Trial], metric: str) -> list[dict[str, Any]]:
    """The trials that beat all that had ended before them. One that breaks a constraint cannot."""
    leaders: list[Trial] = []
    for trial in sorted(trials, key=lambda trial: (trial.ended_after or 0, trial.number)):
        if not trial.unmet and _best([*leaders[-1:], trial]) is trial:
            leaders.append(trial)
    return [
        {
            "trial": trial.number,
            "algorithm": trial.algorithm,
            "seconds": round(trial.ended_after or 0, 3),
            "value": trial.metrics[metric],
        }
        for trial in leaders
    ]


def tried(trials: Sequence[Trial], metric: str) -> list[dict[str, Any]]:
    """A line for each algorithm, the best first."""
    best_first = sorted(trials, key=lambda trial: (trial.score is None, -(trial.score or 0)))
    lines = []
    for algorithm in dict.fromkeys(trial.algorithm for trial in best_first):
        own = [trial for trial in trials if trial.algorithm == algorithm]
        best = _best(own)
        lines.append(
            {
                "algorithm": algorithm,
                "trials": len(own),
                "statuses": dict(Counter(trial.status for trial in own)),
                "seconds": round(sum(trial.seconds or 0 for trial in own), 3),
                "bestTrial": best and best.number,
                "best": best and best.metrics[metric],
            }
        )
    return lines


def search_in_words(trials: Sequence[Trial], best: Trial, metric: str, split: str) -> str:
    """
    >>> won = Trial(number=1, algorithm="als", params={}, status="succeeded", metrics={"mae": 0.5})
    >>> print(search_in_words([won], won, "mae", "time"))  # doctest: +NORMALIZE_WHITESPACE
    The search ran 1 trial of als, with the split 'time'.
    Trial 1 (als) won, with mae 0.5000 on the validation data.
    >>> slow = {"number": 2, "score": 1, "metrics": {"mae": 0.4}, "unmet": ["latency"]}
    >>> search_in_words([won, won.model_copy(update=slow)], won, "mae", "time").split(". ")[-1]
    'Trial 2 had 0.4000, but broke a constraint.'
    """
    names = list(dict.fromkeys(trial.algorithm for trial in trials))
    listed = " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
    counts = Counter[str](trial.status for trial in trials)
    words = {"failed": "failed", "cancelled": "stopped early"}
    mishaps = ", ".join(f"{counts[key]:,} {word}" for key, word in words.items() if counts[key])
    return (
        f"The search ran {len(trials):,} trial{'s' * (len(trials) != 1)} of {listed}"
        f"{mishaps and f' ({mishaps})'}, with the split {split!r}. Trial {best.number} "
        f"({best.algorithm}) won, with {metric} {best.metrics[metric]:.4f} on the validation data."
        + _passed_over(trials, best, metric)
    )


def _passed_over(trials: Sequence[Trial], best: Trial, metric: str) -> str:
    leader = _best([trial for trial in trials if trial.algorithm == best.algorithm])
    if leader is None or (leader.score or 0) <= (best.score or 0):
        return ""
    why = "broke a constraint" if leader.unmet else "made a worse trade-off"
    return f" Trial {leader.number} had {leader.metrics[metric]:.4f}, but {why}."


def _best(trials: Sequence[Trial]) -> Trial | None:
    """Of equals, the first."""
    scored = (trial for trial in trials if trial.score is not None)
    return max(scored, key=lambda trial: trial.score or 0, default=None)
