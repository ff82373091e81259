"""Reading request bodies, within limits."""

from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from pydantic_core import from_json
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request
from starlette.types import Scope

from app.errors import TooLargeError
from recengine.errors import InvalidInputError

MAX_JSON_BYTES = 4 << 20
MAX_NESTING = 200  # the parser's own

_WRITTEN_AT_ONCE = 1 << 20


async def _chunks(request: Request, limit: int, advice: str = "") -> AsyncIterator[bytes]:
    declared, size = int(request.headers.get("content-length", 0)), 0
    if declared <= limit:
        async for chunk in request.stream():
            if (size := size + len(chunk)) > limit:
                break
            yield chunk
    if max(declared, size) > limit:
        raise TooLargeError(
            f"The body is over the limit of {limit:,} bytes. Send it in parts{advice}."
        )


def has_body(scope: Scope) -> bool:
    headers = dict(scope["headers"])
    return b"content-length" in headers or b"transfer-encoding" in headers


async def read_body(request: Request, limit: int = MAX_JSON_BYTES) -> bytes:
    return b"".join([chunk async for chunk in _chunks(request, limit)])


def parse_object(body: bytes) -> dict[str, Any]:
    """JSON whatever the content type says, since `curl -d` calls it a form. No body is `{}`."""
    try:
        value = from_json(body.removeprefix(b"\xef\xbb\xbf").strip() or b"{}")
    except ValueError as error:
        if str(error).startswith("recursion limit"):
            raise InvalidInputError(
                f"The body is nested more than {MAX_NESTING} levels deep. Flatten it."
            ) from None
        raise InvalidInputError(f"The body is not valid JSON: {error}.") from None
    if not isinstance(value, dict):
        raise InvalidInputError("The body must be a JSON object, in braces.")
    return value


async def save_upload(request: Request, path: Path, limit: int) -> None:
    """The raw body, or a multipart form's `file`. Neither is ever held whole in memory."""
    chunks = _chunks(request, limit, ", compress it, or raise RECENGINE_MAX_UPLOAD_BYTES")
    if request.headers.get("content-type", "").lower().startswith("multipart/"):
        chunks = _file_in_form(request, chunks)
    with path.open("wb") as file:
        waiting = bytearray()
        async for chunk in chunks:
            waiting += chunk
            if len(waiting) >= _WRITTEN_AT_ONCE:
                await run_in_threadpool(file.write, waiting)
                waiting.clear()
        file.write(waiting)


async def _file_in_form(request: Request, chunks: Any) -> AsyncIterator[bytes]:
    try:
        form = await MultiPartParser(request.headers, chunks, max_files=1).parse()
    except (MultiPartException, ValueError) as error:
        raise InvalidInputError(f"The multipart form cannot be read: {error}") from None
    try:
        upload = form.get("file")
        if not isinstance(upload, UploadFile) or len(form) > 1:
            raise InvalidInputError(
                "The form must have one field, the file, named 'file' (curl -F file=@FILE). "
                "Options go in the URL's query."
            )
        while chunk := await upload.read(_WRITTEN_AT_ONCE):
            yield chunk
    finally:
        await form.close()
