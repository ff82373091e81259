"""Turning image URLs into vectors. Needs the extra `images`, which is imported on first use."""

from app.infra.images.limits import Limits
from workers.images.embedding import DEFAULT_MODEL, Embedded, embed_images, is_installed

__all__ = ["DEFAULT_MODEL", "Embedded", "Limits", "embed_images", "is_installed"]
