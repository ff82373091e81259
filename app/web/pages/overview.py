"""A dataset at a glance, and what to do next with it."""

import numpy as np
from fastapi import APIRouter, Request, Response

from app.services import jobs, models, statistics
from app.services.browsing import Browser
from app.services.entities import ITEMS
from app.web.charts import datasets as charts
from app.web.inputs import OpenDataset
from app.web.rendering import is_from_script, page

router = APIRouter()


@router.get("/datasets/{dataset}")
def show(request: Request, session: OpenDataset) -> Response:
    figures, active = statistics.current(session), session.config.active_model
    top = Browser(session, ITEMS).by_keys(figures.top_items)
    ranked = zip(figures.top_items, figures.by_item, strict=False)
    latest = jobs.latest(session, 5, 0)
    # Counting takes every core, so it starts with the page's first refresh, once that is drawn.
    if (is_counting := statistics.is_count_due(session, figures)) and is_from_script(request):
        statistics.start_count(session)
    return page(
        request,
        "overview",
        figures=figures,
        is_counting=is_counting,
        is_old=figures.revision < session.state.revision,
        median=np.median(figures.by_user) if len(figures.by_user) else 0,
        activity=charts.activity(figures),
        tail=charts.long_tail(figures),
        top=[(top[key], count) for key, count in ranked if key in top],
        model=active and models.find(session, active),
        jobs=latest,
        running=[job for job in latest if job["status"] in jobs.UNFINISHED],
    )
