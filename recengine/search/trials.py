"""The record of one attempt in a search."""

from typing import Any, Literal

from recengine.options import Options


class Trial(Options):
    number: int
    algorithm: str
    params: dict[str, Any]
    status: Literal["running", "succeeded", "failed", "cancelled"] = "running"
    """A trial is cancelled when its job is, when the time budget ends first, or as hopeless."""
    score: float | None = None
    """The metric being tuned for, on the validation data. Higher is better: an error is negated."""
    metrics: dict[str, float] = {}
    seconds: float | None = None
    error: str | None = None
    training_seconds: float | None = None
    """The part of `seconds` before the evaluation."""
    ended_after: float | None = None
    """Seconds since the search began."""
    latency_ms: float | None = None
    """The median time to make one list of ten, without the service's own work."""
    unmet: list[str] = []
    """The constraints that it breaks. It cannot win if there are any."""

    @property
    def scoring_seconds(self) -> float:
        return (self.seconds or 0) - (self.training_seconds or 0)
