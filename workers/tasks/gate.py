"""The end of a tuning or training job: comparing its model, storing it, and perhaps promoting it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from app.services import models
from app.services.leases import Lease, fair_share
from app.services.submissions import TrainingRequest, TuningRequest
from recengine import InvalidInputError, Model
from recengine.contest import Entrant, hold_exam
from recengine.errors import TrainingError
from recengine.evaluation.exam import Exam
from recengine.filters import Filters
from recengine.promotion import decide
from workers.tasks.snapshots import Snapshot

_MOST_FURTHER_EXAMS = 2
_CHANGED = "The active model changed while the job ran."


class Gate:
    def __init__(
        self, lease: Lease, request: TuningRequest | TrainingRequest, snapshot: Snapshot
    ) -> None:
        self._lease, self._request, self._snapshot = lease, request, snapshot
        self._exam: Exam | None = None
        self._examined: Entrant | None = None  # the active model, when the exam was held
        self._split: dict[str, Any] = {}
        self._no_rival = _CHANGED

    def rival_in_search(self) -> Entrant | None:
        """The active model, if a search of the job's filtered data can judge it fairly."""
        rival = self._rival()
        return rival if rival and rival.filters == self._request.filters else None

    def adopt(self, exam: Exam, examined: Entrant | None, split: dict[str, Any]) -> None:
        self._exam, self._examined, self._split = exam, examined, split

    def test(self, model: Model, seconds: float | None = None) -> None:
        """Against the active model. If their filters differ, it is held out of all the data."""
        request, data, rival = self._request, self._snapshot.data, self._rival()
        own, other = Entrant.of(model, request.filters), rival
        if rival is None or rival.filters == own.filters:
            data = own.filters.apply(data)
            own, other = (
                replace(own, filters=Filters()),
                rival and replace(rival, filters=Filters()),
            )
        self._lease.report_activity(stage="testing")
        folds, cores = request.folds(data), fair_share(self._lease.service, self._lease.job.machine)
        exam = hold_exam(folds.test, own, other, request.metrics, request.seed or 0, cores, seconds)
        split = {"method": folds.method, "test": folds.test.describe()}
        self.adopt(exam, rival, self._split | split)

    def conclude(
        self,
        model: Model,
        result: dict[str, Any],
        unmet: Sequence[str] = (),
        seconds: float | None = None,
    ) -> None:
        """`seconds` is how long the active recipe may take, should it still have to be trained."""
        for _ in range(_MOST_FURTHER_EXAMS if self._exam else 0):
            if self._rival() in (None, self._examined):
                break
            try:
                self.test(model, seconds)
            except (InvalidInputError, TrainingError) as error:
                self._no_rival = f"They could not be tested on the same data. {error}"
                break

        request, images = self._request, self._snapshot.images
        own = Entrant.of(model, request.filters)

        def judge(active: Entrant | None) -> models.Outcome:
            exam = self._exam_with(active)
            promotion = decide(own, active, exam, request.promote, request.floor, unmet)
            summary = {"summary": f"{result['summary']} {promotion.reason}"}
            figures, evaluation = self._figures(exam) if exam else ({}, None)
            whole = result | summary | figures | ({"images": images} if images else {})
            return models.Outcome(
                promotion, whole, figures.get("test", {}).get("model", {}), evaluation
            )

        self._lease.report_activity(stage="storing")
        if self._exam:
            self._exam.describe()  # now, while it keeps no writer waiting
        network = (images or {}).get("network") if model.uses_content else None
        models.publish(self._lease, model, judge, self._snapshot.revision, network)

    def _rival(self) -> Entrant | None:
        """The active model, unless it needs properties that the job has not read."""
        with self._lease.service.open(self._lease.job.dataset) as session:
            active = models.active(session)
        return (
            models.as_entrant(active) if active and self._snapshot.suits(active.algorithm) else None
        )

    def _exam_with(self, active: Entrant | None) -> Exam | None:
        if self._exam is None or active == self._examined:
            return self._exam
        others = {name: each for name, each in self._exam.answers.items() if name != "active"}
        return Exam(self._exam.metric, others, self._no_rival)

    def _figures(self, exam: Exam) -> tuple[dict[str, Any], dict[str, Any]]:
        """For the job's result, and for the model's record."""
        test = {name: each.report(self._request.metrics) for name, each in exam.answers.items()}
        shared = {"metric": str(exam.metric)} | exam.describe()
        evaluation = {
            "split": self._split["method"],
            "users": exam.comparisons[-1].users,
            "intervals": exam.intervals["model"],
        }
        return shared | {"split": self._split, "test": test}, shared | evaluation
