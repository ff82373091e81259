"""Import jobs. All the rows are read and checked before any of them is stored."""

from app.infra import remote_postgres
from app.services import import_records, import_staging, imports, sources
from app.services.entities import SIDES
from app.services.import_records import Place
from app.services.leases import Lease
from app.services.refreshing import Refresh
from app.services.uploads import ImportKind, ImportRequest, upload_name
from recengine.data.catalogue import Catalogue, read_catalogue
from recengine.data.events import Events, read_events
from recengine.data.properties import PropertyType
from recengine.data.questions import NoRowsError
from recengine.data.sources import BatchSource, Source, open_source


def import_rows(lease: Lease) -> None:
    if lease.job.result is not None:
        import_staging.complete(lease, lease.job.result)
    elif "source" in lease.job.request:
        _refresh(lease)
    else:
        _import_file(lease)


def _import_file(lease: Lease) -> None:
    service, job = lease.service, lease.job
    request = ImportRequest.parse(job.request)
    with service.artifacts.borrow(upload_name(job.dataset, job.id)) as upload:
        with service.open(job.dataset) as session:
            types = request.known_types(session, upload)
        read = _read(open_source(upload, request.read_options()), request.kind, types)
    _store(lease, request.kind, read)


def _refresh(lease: Lease) -> None:
    with lease.service.open(lease.job.dataset) as session:
        source = sources.find(session, lease.job.request["source"])
        request, selection = source.reading.request, source.reading.selection
        types = request.known_types(session)
        earlier = import_records.last_place(session, source.feed)
    earlier = None if lease.job.request["full"] else earlier
    address = source.address(lease.service.settings)
    since = earlier.bookmark["time"] if earlier else None
    try:
        with remote_postgres.reading(address, selection, since) as rows:
            refresh = Refresh(rows, bool(selection.order), earlier)
            batches = BatchSource(rows.schema.names, refresh.batches(), request.read_options())
            read = _read(batches, request.kind, types)
    except NoRowsError as error:
        if earlier is None and error.report["rows"]:  # more likely a wrong column than a quiet day
            raise
        with lease.writing(changes_data=False) as session:
            lease.succeed(session, error.report | {"stored": 0})
        return
    if isinstance(read, Events):
        keys = [read.report["columns"][role] for role in ("user", "item")]
    else:
        keys = [read.report["keyColumn"]]
    _store(lease, request.kind, read, refresh.place(source.feed, keys))


def _read(source: Source, kind: ImportKind, types: dict[str, PropertyType]) -> Events | Catalogue:
    if kind == "interactions":
        return read_events(source, types)
    return read_catalogue(source, SIDES[kind].entity, types)


def _store(
    lease: Lease, kind: ImportKind, read: Events | Catalogue, place: Place | None = None
) -> None:
    if isinstance(read, Events):
        imports.store_events(lease, read, place)
    else:
        assert kind != "interactions"
        imports.store_catalogue(lease, SIDES[kind], read, place)
