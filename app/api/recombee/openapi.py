"""Adding Recombee's routes to FastAPI's OpenAPI document."""

import re
from typing import Any

from pydantic import TypeAdapter

from app.api.recombee.batch_route import BATCH
from app.api.recombee.routes import Route
from app.api.recombee.routing import ROUTES


def describe_routes(document: dict[str, Any]) -> None:
    def schema_of(type_: Any) -> dict[str, Any]:
        schema = TypeAdapter(type_).json_schema(ref_template="#/components/schemas/{model}")
        document["components"]["schemas"] |= schema.pop("$defs", {})
        return schema

    usual = document["paths"]["/v1/datasets"]["get"]["responses"]
    errors = {status: usual[status] for status in ("4XX", "503")}
    for route in (*ROUTES, BATCH):
        schema = schema_of(route.params or dict[str, Any])
        path = route.template
        form = {"schema": schema_of(route.answer_type), "example": route.answer}
        answer = {"description": "Done", "content": {"application/json": form}}
        for method in route.methods:
            operation = {
                "tags": ["recommendations" if "recomms" in path else "recombee"],
                "summary": route.summary,
                "security": [{"bearer": []}],
                "parameters": [
                    {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
                    for name in re.findall(r"{(\w+)}", path)
                ],
                "responses": {str(route.status): answer} | errors,
            }
            document["paths"].setdefault(path, {})[method.lower()] = operation
            _describe_params(operation, method, schema, route)


def _describe_params(
    operation: dict[str, Any], method: str, schema: dict[str, Any], route: Route
) -> None:
    if method in ("GET", "DELETE"):
        operation["parameters"] += [
            {
                "name": name,
                "in": "query",
                "required": name in schema.get("required", ()),
                "schema": field,
            }
            for name, field in schema["properties"].items()
            if name not in ("reqlExpressions", "expertSettings")  # objects need a body
        ]
    elif route.example is not None:
        content = {"application/json": {"schema": schema, "example": route.example}}
        operation["requestBody"] = {"content": content}
