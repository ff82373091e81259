"""Calls that are ready to paste. Whatever an id holds, it stays one quoted word in each language."""

import json
import shlex
from urllib.parse import quote

_PYTHON = """\
import httpx

api = httpx.Client(
    base_url={base},
    headers={{"Authorization": {bearer}}},
)
answer = api.get({path}, params={{"count": 5}})
print(answer.raise_for_status().json()["recomms"])

view = {view}
api.post("/detailviews/", json=view | {{"cascadeCreate": True}}).raise_for_status()
"""

_JAVASCRIPT = """\
const base = {base};
const headers = {{ Authorization: {bearer} }};

const answer = await fetch(base + {path} + "?count=5", {{ headers }});
console.log((await answer.json()).recomms);

const view = {view};
const body = JSON.stringify({{ ...view, cascadeCreate: true }});
await fetch(base + "/detailviews/", {{ method: "POST", headers, body }});
"""

_CURL = """\
AUTH={header}

curl -H "$AUTH" {recommend}

curl -H "$AUTH" {views} \\
  -d {view}
"""


def snippets(base: str, token: str, user: str, item: str) -> dict[str, str]:
    """Each gets a user's recommendations, then records a view. `base` ends in the dataset's id."""
    path = f"/recomms/users/{quote(user, safe='')}/items/"
    view = {"userId": "test-visitor", "itemId": item}
    values = {"base": base, "bearer": f"Bearer {token}", "path": path, "view": view}
    literals = {name: json.dumps(value, ensure_ascii=False) for name, value in values.items()}
    in_shell = {
        "header": f"Authorization: Bearer {token}",
        "recommend": f"{base}{path}?count=5",
        "views": f"{base}/detailviews/",
        "view": json.dumps(view | {"cascadeCreate": True}),
    }
    return {
        "curl": _CURL.format_map({name: shlex.quote(text) for name, text in in_shell.items()}),
        "Python": _PYTHON.format_map(literals),
        "JavaScript": _JAVASCRIPT.format_map(literals),
    }
