"""Trying recommendations out, and keeping the rules that work as scenarios."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import ConfigDict, Field

from app.errors import NotFoundError
from app.services import browsing, entities, models, scenarios
from app.services.browsing import Browser
from app.services.entities import ITEMS, SIDES
from app.services.scenarios import Scenario
from app.services.service import Session
from app.services.serving import explanations, recommendations
from app.services.serving.impressions import ImpressionLog
from app.services.serving.options import Endpoint, Question, RecommendOptions
from app.services.serving.selection import Caller
from app.web.inputs import Form, OpenDataset
from app.web.rendering import dataset_address, go_to, is_from_script, page
from recengine.errors import InvalidInputError
from recengine.options import Options
from recengine.reql.errors import ReqlError

router = APIRouter()

_LATEST_EVENTS = 30


class Tryout(Options):
    """The page's form. Empty text is an option that is not set."""

    model_config = ConfigDict(extra="ignore")

    of: Literal["users", "items"] = "users"
    subject: str = ""
    model: str = ""
    rival: str = ""
    filter: str = ""
    booster: str = ""
    logic: str = ""
    count: Annotated[int, Field(ge=1, le=100)] = 10
    why: str = ""

    @property
    def endpoint(self) -> Endpoint:
        return "items-to-user" if self.of == "users" else "items-to-item"

    def rules(self, *names: str) -> dict[str, str]:
        return {name: getattr(self, name) for name in names if getattr(self, name).strip()}

    def question(self, model: str, *rules: str) -> Question:
        options = {"count": self.count, "model": model or None, "returnScores": True}
        parsed = RecommendOptions.parse(options | self.rules("logic", *rules))
        return Question(self.endpoint, self.subject, parsed)


@contextmanager
def _noting(faults: dict[str, Any], field: str) -> Iterator[None]:
    """A mistake is shown beside the field that it is in."""
    try:
        yield
    except (InvalidInputError, NotFoundError) as error:
        position = error.position if isinstance(error, ReqlError) else None
        faults[field] = {"message": str(error), "position": position}


@router.get("/datasets/{dataset}/playground")
def show(request: Request, session: OpenDataset, asked: Annotated[Tryout, Query()]) -> Response:
    side = SIDES[asked.of]
    browser = Browser(session, side)
    subject, why = asked.subject.strip(), asked.why.strip()
    found = {
        "subject": browser.id_meant_by(subject) if subject else browser.any_id() or "",
        "why": why and Browser(session, ITEMS).id_meant_by(why),
    }
    asked = asked.model_copy(update=found)
    faults: dict[str, Any] = {}
    visits: list[browsing.Visit] = []
    visit_count = 0
    with _noting(faults, "subject"):
        if entities.find(session, side, asked.subject) is None:
            raise NotFoundError(f"There is no {side.entity} {asked.subject!r}.")
        if side is not ITEMS:
            visits, visit_count = browsing.history(session, asked.subject, _LATEST_EVENTS)
    # A model may have to be loaded first, so the page appears without its lists and asks again.
    is_waiting = not faults and not is_from_script(request)
    lists = [] if is_waiting or faults else _lists(session, asked, faults)
    state = asked.model_dump(exclude_defaults=True)
    return page(
        request,
        "playground",
        asked=asked,
        link=partial(dataset_address, session.state.id, "/playground", **state),
        side=side,
        subject=browser.by_ids([asked.subject])[0],
        visits=visits,
        visit_count=visit_count,
        is_waiting=is_waiting,
        lists=lists,
        faults=faults,
        models={model["id"]: model for model in reversed(models.list_all(session))},
        scenarios=scenarios.list_all(session),
        types=session.config.types["item"],
    )


def _lists(session: Session, asked: Tryout, faults: dict[str, Any]) -> list[dict[str, Any]]:
    # This log is never written, so that looking does not rotate what the real user is shown.
    caller, items = Caller(ImpressionLog(session.service)), Browser(session, ITEMS)

    def answer(model: str, *rules: str) -> dict[str, Any]:
        return recommendations.recommend(session, caller, asked.question(model, *rules))

    with _noting(faults, "model"):
        answer(asked.model)
    for rule in () if faults else asked.rules("filter", "booster"):
        with _noting(faults, rule):
            answer(asked.model, rule)
    sound = [rule for rule in ("filter", "booster") if rule not in faults]
    lists = []
    for field in ("model", "rival") if asked.rival else ("model",):
        with _noting(faults, field):
            model = getattr(asked, field)
            found = answer(model, *sound)
            entries = items.by_ids([recomm["id"] for recomm in found["recomms"]])
            found["entries"] = list(zip(entries, found["recomms"], strict=True))
            if asked.why and asked.of == "users":
                question = asked.question(model, *sound)
                why = explanations.explain(session, caller, question, asked.why)
                causes = why.get("because", [])
                item, *others = items.by_ids([entry["itemId"] for entry in (why, *causes)])
                found["why"] = why | {
                    "item": item,
                    "causes": list(zip(others, causes, strict=True)),
                }
            lists.append(found)
    return lists


@router.post("/datasets/{dataset}/scenarios")
def save(request: Request, session: OpenDataset, dataset: str, form: Form) -> Response:
    asked = Tryout.parse(dict(form))
    rules = asked.rules("filter", "booster", "logic", "model") | {"endpoint": asked.endpoint}
    scenarios.store(session, form.get("scenario", "").strip(), Scenario.parse(rules))
    return go_to(request, dataset_address(dataset, "/playground", **asked.model_dump()))


@router.post("/datasets/{dataset}/scenarios/delete")
def delete(request: Request, session: OpenDataset, dataset: str, form: Form) -> Response:
    scenarios.remove(session, form.get("scenario", ""))
    asked = Tryout.parse(dict(form))
    return go_to(request, dataset_address(dataset, "/playground", **asked.model_dump()))
