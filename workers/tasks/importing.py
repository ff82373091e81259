"""Import jobs. The whole file is read and checked before any of it is stored."""

from app.services import imports
from app.services.entities import SIDES
from app.services.leases import Lease
from app.services.submissions import ImportRequest, upload_name
from recengine.data.catalogue import read_catalogue
from recengine.data.events import read_events
from recengine.data.sources import open_source


def import_file(lease: Lease) -> None:
    service, job = lease.service, lease.job
    request = ImportRequest.parse(job.request)
    upload = service.artifacts.fetch(upload_name(job.dataset, job.id))
    source = open_source(upload, request.read_options())
    if request.kind == "interactions":
        imports.store_events(lease, read_events(source))
        return
    side = SIDES[request.kind]
    with service.open(job.dataset) as session:
        declared = session.config.types[side.entity]
    imports.store_catalogue(lease, side, read_catalogue(source, side.entity, declared))
