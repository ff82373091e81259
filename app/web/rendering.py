"""Pages from templates, which escape everything that they are given."""

import hashlib
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import jinja2
from fastapi import Request, Response
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse

from app.web.formats import FILTERS

STATIC = Path(__file__).with_name("static")


def _digest(folder: Path) -> str:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()[:12]


STATIC_URL = f"/ui/static/{_digest(STATIC)}"


def address(path: str, /, **query: Any) -> str:
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"{path}?{urlencode(given, doseq=True)}" if given else path


def dataset_address(dataset: str, path: str = "", /, **query: Any) -> str:
    return address(f"/ui/datasets/{dataset}{path}", **query)


@jinja2.pass_context
def _here(context: jinja2.runtime.Context, **changes: Any) -> str:
    """This page's address, with some of its query changed."""
    request = context["request"]
    query = {name: request.query_params.getlist(name) for name in request.query_params}
    return address(request.url.path, **(query | changes))


@jinja2.pass_context
def _within(context: jinja2.runtime.Context, path: str = "", /, **query: Any) -> str:
    """The address of another page of the same dataset."""
    return dataset_address(context["dataset"], path, **query)


TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("app.web"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
    extensions=["jinja2.ext.do"],
)
TEMPLATES.filters.update(FILTERS)
TEMPLATES.globals.update(static=STATIC_URL, here=_here, within=_within)


def is_from_script(request: Request) -> bool:
    """The pages' own script sends forms and refreshes pages, and shows errors in place."""
    return "x-in-place" in request.headers


def page(request: Request, template: str, status: int = 200, **values: Any) -> Response:
    shared = {"request": request, "status": status, "dataset": request.path_params.get("dataset")}
    return HTMLResponse(TEMPLATES.get_template(f"{template}.html").render(shared | values), status)


def go_to(request: Request, location: str) -> Response:
    """The answer to a form that has done its work."""
    if is_from_script(request):
        return JSONResponse({"location": location})
    return RedirectResponse(location, 303)
