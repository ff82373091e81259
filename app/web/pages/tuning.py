"""Starting a tuning job: with one button, or with a form made from the registries."""

from fastapi import APIRouter, Request, Response

from app.services import jobs, statistics, submissions
from app.web import plans
from app.web.inputs import Form, OpenDataset
from app.web.rendering import go_to, page
from recengine.search.strategies.registry import STRATEGIES

router = APIRouter()


@router.get("/datasets/{dataset}/tune")
def show(request: Request, session: OpenDataset) -> Response:
    has_data = statistics.has_more_than(session, 0) or jobs.has_unfinished(session, "import")
    return page(request, "tune", has_data=has_data, plans=plans, strategies=STRATEGIES)


@router.post("/datasets/{dataset}/tune")
def submit(request: Request, session: OpenDataset, form: Form) -> Response:
    return go_to(request, f"/ui/jobs/{submissions.submit_tuning(session, plans.request_of(form))}")
