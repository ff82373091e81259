"""Every error as `{statusCode, error, message}`."""

from collections.abc import Callable
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from app.errors import status_of
from recengine.errors import RecengineError, describe_fields

INTERNAL_ERROR = "Something went wrong in the service. Its log has the details."


class ErrorBody(BaseModel):
    statusCode: int  # noqa: N815
    error: str
    message: str


def error_body(status: int, message: str) -> dict[str, Any]:
    return {"statusCode": status, "error": HTTPStatus(status).phrase, "message": message}


def headers_for(status: int) -> dict[str, str]:
    if status in (429, 503):
        return {"retry-after": "1"}
    return {"www-authenticate": "Bearer"} if status == 401 else {}


def explain(request: Request, error: Exception) -> tuple[int, str, dict[str, str]]:
    """The status, message and headers that report it."""
    status, message, headers = 500, INTERNAL_ERROR, {}
    if isinstance(error, RecengineError):
        status, message = status_of(error), str(error)
    elif isinstance(error, RequestValidationError):
        faults = [fault | {"loc": fault["loc"][1:]} for fault in error.errors()]
        body = request.scope["route"].body_field
        known = getattr(body and body.field_info.annotation, "model_fields", {})
        status, message = 400, describe_fields(faults, known=known)
    elif isinstance(error, ClientDisconnect):
        status, message = 400, "The request's body was cut short."
    elif isinstance(error, HTTPException):
        status, message, headers = error.status_code, error.detail, dict(error.headers or {})
        if status in (404, 405):
            message = f"There is no route {request.method} {request.url.path}. /docs lists them."
    return status, message, headers | headers_for(status)


def respond(request: Request, error: Exception) -> Response:
    status, message, headers = explain(request, error)
    return JSONResponse(error_body(status, message), status, headers)


def install(app: FastAPI, handler: Callable[[Request, Exception], Response] = respond) -> None:
    for kind in (
        RecengineError,
        RequestValidationError,
        ClientDisconnect,
        HTTPException,
        Exception,
    ):
        app.add_exception_handler(kind, handler)
