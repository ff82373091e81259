"""One job's trials on several workers: the runner of the job's own worker, and a hand's loop."""

import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from functools import partial

from app.errors import UnavailableError
from app.infra.queue import RedisQueue
from app.services import jobs
from app.services.hands import Crew, Hand
from app.services.leases import Lease
from recengine.evaluation.folds import Fold
from recengine.parallel.pool import Cores, single_threaded_blas
from recengine.search.plan import MAX_TRIALS
from recengine.search.runners import Keep, LocalRunner, OpenRunner, Runner, keep_nothing
from recengine.search.tasks import Task
from recengine.search.trials import Trial

_PAUSE = 0.5  # between looks at the tables, when no nudge comes


def call_hands(lease: Lease, cores: Cores, most: int | None) -> OpenRunner:
    """Call it early, so that they prepare their data while the job's own worker does."""
    if most == 1 or not isinstance(lease.service.queue, RedisQueue):
        return LocalRunner
    Crew(lease).want(max(0, most - cores()) if most else MAX_TRIALS)
    return partial(SpreadRunner, lease)


class SpreadRunner(Runner):
    """Runs trials here while there is room, and gives the others to the job's hands."""

    def __init__(self, lease: Lease, fold: Fold, cores: Cores, most: int | None) -> None:
        self._crew, self._most = Crew(lease), most or MAX_TRIALS
        self._queue, self._job = lease.service.queue, lease.job.id
        self._seconds_ahead = 0.0
        self._free: list[str] = []
        self._elsewhere: dict[int, tuple[Task, Keep]] = {}  # with a hand, or waiting for a place
        self._unplaced = 0
        self._finished: deque[Trial] = deque()
        self._cleanup = ExitStack()
        # The limit is the whole process's, so two threads must not set and restore it in turns.
        self._cleanup.enter_context(single_threaded_blas())
        # This thread must stay free, to keep the hands busy.
        background = self._cleanup.enter_context(ThreadPoolExecutor(1))
        self._local = LocalRunner(
            fold, cores, most, background, partial(self._queue.nudge, self._job)
        )
        self._cleanup.callback(self._local.close)
        self._settle()

    @property
    def running(self) -> int:
        return self._local.running + len(self._elsewhere) + len(self._finished)

    def room(self, seconds_ahead: float) -> int:
        self._seconds_ahead = seconds_ahead
        if self._finished:  # the next suggestion should know of it
            return 0
        places = self._local.room(seconds_ahead) + len(self._free) - self._unplaced
        return max(0, min(places, self._most - self.running))

    def start(self, task: Task, keep: Keep = keep_nothing) -> None:
        """A resumed job's trial may still be with a hand, or may have ended there meanwhile."""
        self._elsewhere[task.trial.number] = task, keep
        self._settle()

    def next_finished(self) -> Trial | None:
        room = self.room(self._seconds_ahead)
        while not self._finished:
            self._queue.wait_for_nudge(self._job, _PAUSE)
            self._finished += iter(partial(self._local.next_finished, 0), None)
            self._settle()
            if self.room(self._seconds_ahead) > room:
                return None
        return self._finished.popleft()

    def _settle(self) -> None:
        """Collect what the hands have finished, and find a place for each trial that has none."""
        self._free, held = self._crew.roll()
        self._unplaced = 0
        for number in sorted(self._elsewhere.keys() - held):
            if trial := self._crew.outcome(number):
                self._finished.append(trial)
                del self._elsewhere[number]
            elif self._local.room(self._seconds_ahead):
                self._local.start(*self._elsewhere.pop(number))
            elif not (self._free and self._crew.give(self._elsewhere[number][0], self._free.pop())):
                self._unplaced += 1

    def close(self) -> None:
        with self._cleanup, suppress(UnavailableError):
            self._crew.want(0)


def work_as_hand(hand: Hand, fold: Fold, cores: Cores) -> None:
    """Until the search ends, or a queued job needs this worker. Trials that have begun are ended."""
    began, queue = time.monotonic(), hand.service.queue
    started: set[int] = set()
    slots, finished = 0, None
    with closing(LocalRunner(fold, cores, None, on_end=partial(queue.nudge, hand.token))) as local:
        while True:
            is_wanted, held = hand.orders()
            stays = is_wanted and not jobs.ready_ids(hand.service, "models")
            # For all that a hand knows, a search that has lasted this long will last as long again.
            room = local.room(time.monotonic() - began) if stays else 0
            offered = local.running + room if stays else 0
            if finished is not None or offered != slots:
                hand.report(offered, finished)
                slots = offered
            if not (stays or local.running):
                return
            started &= held
            for number in sorted(held - started)[:room]:
                started.add(number)
                local.start(hand.task(number))
            if (finished := local.next_finished(0)) is None:
                queue.wait_for_nudge(hand.token, _PAUSE)
