"""Export jobs."""

from app.services.leases import Lease, fair_share
from app.services.list_exports import write_lists


def export_lists(lease: Lease) -> None:
    write_lists(lease, fair_share(lease.service, lease.job.machine))
