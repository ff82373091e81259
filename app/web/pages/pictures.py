"""Items' pictures. The service fetches them, through its address guard, so browsers never do."""

import re
from contextlib import aclosing

from cachetools import TTLCache, cached
from fastapi import APIRouter, Response

from app.api.management.following import in_session
from app.api.management.routing import CurrentService
from app.infra.images.downloads import Downloader
from app.infra.images.limits import Limits
from app.services.browsing import Browser
from app.services.entities import ITEMS

router = APIRouter()

_LIMITS = Limits(connect_seconds=2, image_seconds=5, host_failures=6, image_bytes=8 << 20)
# Known by their first bytes, whatever the host calls them. SVG is left out: it can hold scripts.
_FORMATS = re.compile(
    rb"(?P<jpeg>\xff\xd8\xff)|(?P<png>\x89PNG)|(?P<gif>GIF8)|(?P<webp>RIFF....WEBP)"
    rb"|(?P<avif>....ftypavi[fs])",
    re.DOTALL,
)
_BLANK = b'<svg xmlns="http://www.w3.org/2000/svg"/>'


@cached(TTLCache(1, ttl=60))
def _downloader(*allowed_hosts: str) -> Downloader:
    """It gives up on a host that keeps failing, so it is replaced now and then."""
    return Downloader(allowed_hosts, _LIMITS)


@router.get("/datasets/{dataset}/picture")
async def show(service: CurrentService, dataset: str, item: str) -> Response:
    """One that cannot be shown is blank, which leaves the item's initial in view."""
    [entry] = await in_session(service, dataset, lambda s: Browser(s, ITEMS).by_ids([item]))
    downloader = _downloader(*service.settings.image_hosts)
    async with aclosing(downloader.download([entry.picture] if entry.picture else [])) as downloads:
        async for _, content in downloads:
            if isinstance(content, bytes) and (found := _FORMATS.match(content)):
                kept = {"cache-control": "private, max-age=3600"}
                return Response(content, headers=kept, media_type=f"image/{found.lastgroup}")
    return Response(_BLANK, media_type="image/svg+xml")
