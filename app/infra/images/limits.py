"""What fetching images may cost, and the reasons for which an image is given up."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    connections: int = 16
    connect_seconds: float = 5
    """For each of a host's addresses."""
    image_seconds: float = 30
    """For one image, from the name's look-up to the last byte of the last redirect."""
    total_seconds: float = 3600
    """Spent waiting for downloads in one call. Time spent embedding does not count."""
    host_failures: int = 32
    """A host that is unreachable or too slow this many times in a row is not asked again."""
    redirects: int = 5
    image_bytes: int = 20 << 20
    """Both as sent and after decompression."""
    pixels: int = 50_000_000
    url_memory_seconds: float = 7 * 86_400
    """After this long, a URL is downloaded again to see whether its image has changed."""


class ImageError(Exception):
    """One image cannot be used. Reports count by `reason`, so it holds nothing of the URL."""

    def __init__(self, reason: str, *, is_passing: bool = False) -> None:
        super().__init__(reason)
        self.reason, self.is_passing = reason, is_passing
