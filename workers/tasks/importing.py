"""Import jobs. The whole file is read and checked before any of it is stored."""

import re
from pathlib import Path

from app.services import imports
from app.services.entities import SIDES
from app.services.leases import Lease
from app.services.uploads import ImportRequest, upload_name
from recengine.data.catalogue import read_catalogue
from recengine.data.events import read_events
from recengine.data.sources import open_source
from recengine.errors import InvalidInputError

_LONGEST_HEADER_BYTES = 4 << 20


def _require_lines(upload: Path) -> None:
    with upload.open("rb") as file:
        start = file.read(_LONGEST_HEADER_BYTES)
    if re.fullmatch(rb"[^\r\n\0]+", start):
        raise InvalidInputError(
            "The file is one line, so it has no rows. curl -d removes line breaks: send the file "
            "with --data-binary @FILE."
        )


def import_file(lease: Lease) -> None:
    service, job = lease.service, lease.job
    request = ImportRequest.parse(job.request)
    upload = service.artifacts.fetch(upload_name(job.dataset, job.id))
    _require_lines(upload)
    source = open_source(upload, request.read_options())
    if request.kind == "interactions":
        imports.store_events(lease, read_events(source))
        return
    side = SIDES[request.kind]
    with service.open(job.dataset) as session:
        declared = session.config.types[side.entity]
    imports.store_catalogue(lease, side, read_catalogue(source, side.entity, declared))
