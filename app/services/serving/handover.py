"""Changing to a promoted model without a pause: the one before answers until it is ready."""

import logging
import threading
import time
from contextlib import suppress

import numpy as np
from sqlalchemy import select

from app.errors import ServiceError, UnavailableError
from app.infra.dialects import EVENT
from app.infra.tables import datasets
from app.services import models
from app.services.service import NoDatasetError, Service, Session
from app.services.serving import lineups
from app.services.serving.histories import LiveHistory
from app.services.serving.lineups import ItemLineup
from recengine.data.feedback import Kind
from recengine.errors import RecengineError

logger = logging.getLogger(__name__)

_NAME = "handover"
_PAUSE_SECONDS, _LOOK_SECONDS = 0.02, 1
_LINGERING_SECONDS = 5
_LONGEST_CATCHING_UP = 5
_INSTANT_BYTES = 4 << 20


def answering_model(session: Session) -> str | None:
    """The active model, or the one before it while that loads."""
    if (active := session.config.active_model) is None:
        return None
    service = session.service
    handover: _Handover = service.memory.get(_NAME, lambda _: True, lambda _: _Handover(service))
    return handover.choose(session, active)


def catch_up(service: Service, dataset: str) -> None:
    """Call it before telling someone of a promotion, so that their next request here sees it."""
    if (handover := service.memory.peek(_NAME)) is None:
        return
    with suppress(ServiceError):
        with service.open(dataset) as session:
            key, active = session.key, session.config.active_model
        handover.wait_for(key, active)


class _Handover:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._answering: dict[int, str] = {}  # by dataset
        self._replaced: dict[tuple[int, str], float] = {}  # when each stopped answering
        self._warm: set[tuple[str, str]] = set()
        self._failing: set[str] = set()
        self._hurry = threading.Event()
        threading.Thread(target=self._keep_watch, daemon=True).start()

    def choose(self, session: Session, active: str) -> str:
        former = self._answering.setdefault(session.key, active)
        if former == active:
            return active
        if self._can_stand_in(session, former) and not self._is_ready(session, active):
            if active not in self._failing:
                self._hurry.set()
            return former
        self._change(session.key, active)
        return active

    def _change(self, dataset: int, model_id: str) -> None:
        if (former := self._answering.get(dataset, model_id)) != model_id:
            self._replaced[dataset, former] = time.monotonic()
        self._answering[dataset] = model_id

    def wait_for(self, dataset: int, active: str | None) -> None:
        deadline = time.monotonic() + _LONGEST_CATCHING_UP
        while self._answering.get(dataset, active) != active and time.monotonic() < deadline:
            if active in self._failing:
                return
            self._hurry.set()
            time.sleep(_PAUSE_SECONDS)

    def _can_stand_in(self, session: Session, model_id: str) -> bool:
        loaded = lineups.loaded(self._service, session.key, model_id)
        if loaded is not None:
            self._warm.add(_kernels_of(loaded))
        return loaded is not None and model_id in session.config.model_ids

    def _is_ready(self, session: Session, model_id: str) -> bool:
        """A small file on this machine opens in a few milliseconds, so a request may do that."""
        loaded = lineups.loaded(self._service, session.key, model_id)
        if loaded is None and model_id not in self._failing:
            with suppress(RecengineError, FileNotFoundError):
                path = self._service.artifacts.at_hand(models.file_of(session.key, model_id))
                if path is not None and path.stat().st_size <= _INSTANT_BYTES:
                    loaded = lineups.items_by_model(session, model_id)
        return loaded is not None and _kernels_of(loaded) in self._warm

    def _keep_watch(self) -> None:
        """Without it, a quiet process would give its next caller a model replaced long ago."""
        while True:
            time.sleep(_PAUSE_SECONDS)
            self._hurry.wait(_LOOK_SECONDS)
            self._hurry.clear()
            if self._service.memory.peek(_NAME) is not self:
                return
            try:
                self._follow_promotions()
                self._release_replaced()
            except UnavailableError:
                time.sleep(_LOOK_SECONDS)
            except Exception:
                logger.exception("Looking for promotions failed, and will be tried again")

    def _follow_promotions(self) -> None:
        for key, model_id in list(self._answering.items()):
            if not self._service.memory.holds(lineups.name_of(key, model_id)):
                self._answering.pop(key, None)
        if not (answering := dict(self._answering)):
            return
        promotions = select(datasets.c.key, datasets.c.promotions).where(
            datasets.c.key.in_(answering), datasets.c.id.is_not(None)
        )
        with self._service.database.connect() as connection:
            rows = connection.execute(promotions).all()
        for key, promoted in rows:
            if promoted and promoted[-1] != answering[key]:
                with suppress(NoDatasetError), self._service.open(key) as session:
                    self._load(session)

    def _release_replaced(self) -> None:
        """Frequent retraining would otherwise fill the whole budget with models that nobody asks."""
        for (key, model_id), replaced_at in list(self._replaced.items()):
            if time.monotonic() > replaced_at + _LINGERING_SECONDS:
                with suppress(NoDatasetError), self._service.open(key) as session:
                    if model_id not in {self._answering.get(key), *session.config.models_in_use}:
                        self._service.memory.forget(lineups.name_of(key, model_id))
                del self._replaced[key, model_id]

    def _load(self, session: Session) -> None:
        if (model_id := session.config.active_model) is None:
            return
        try:
            items = lineups.items_by_model(session, model_id)
            _warm_up(session, items)
        except RecengineError as error:
            if model_id not in self._failing:
                logger.warning("The model before %s goes on answering: %s", model_id, error)
            self._failing.add(model_id)
            return
        self._failing.discard(model_id)
        self._warm.add(_kernels_of(items))
        self._change(session.key, model_id)


def _kernels_of(items: ItemLineup) -> tuple[str, str]:
    return type(items.shortlister).__name__, items.shortlister.scorer.family


def _warm_up(session: Session, items: ItemLineup) -> None:
    """The first list of a kind loads its kernels, or even compiles them."""
    lineup = items.lineup
    for position in np.flatnonzero(lineup.alive[: lineup.scored])[:1]:
        event = np.array([(lineup.keys[position], 1, Kind.PURCHASE, 0)], EVENT)
        history = items.history_of(session, LiveHistory(None, event))
        for shortlist in (
            items.shortlister.for_history(history),
            items.shortlister.similar_to(int(position)),
        ):
            shortlist(10, lineup.alive.copy(), None)
