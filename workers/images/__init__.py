"""Turning image URLs into vectors. Needs the extra `images`, which is imported on first use."""

from workers.images.embedding import DEFAULT_MODEL, Embedded, embed_images, is_installed
from workers.images.limits import Limits

__all__ = ["DEFAULT_MODEL", "Embedded", "Limits", "embed_images", "is_installed"]
