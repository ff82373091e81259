"""From an image file's bytes to a small, upright RGB picture."""

import io

from PIL import Image, ImageOps

from app.infra.images.limits import ImageError

# Some of Pillow's other formats run external programs.
_FORMATS = ["JPEG", "PNG", "GIF", "WEBP", "AVIF"]
_LONGEST_SIDE = 1024


def decode(content: bytes, most_pixels: int) -> Image.Image:
    try:
        with Image.open(io.BytesIO(content), formats=_FORMATS) as image:
            if image.width * image.height > most_pixels:
                raise Image.DecompressionBombError
            image.draft(None, (_LONGEST_SIDE // 2, _LONGEST_SIDE // 2))
            ImageOps.exif_transpose(image, in_place=True)
            return _on_white(_shrunk(image))
    except Image.DecompressionBombError:
        raise ImageError("too many pixels") from None
    except Exception:  # Pillow's decoders raise errors of many kinds for damaged files
        raise ImageError("not a readable image") from None


def _shrunk(image: Image.Image) -> Image.Image:
    """A network's preprocessing enlarges the shorter side, so a thin strip is cut short first."""
    width, height = (min(side, 2 * min(image.size)) for side in image.size)
    left, top = (image.width - width) // 2, (image.height - height) // 2
    image = image.crop((left, top, left + width, top + height))
    if image.mode == "I;16":  # converting alone would clip to white
        image = image.point(lambda value: value / 257)
    image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    return image


def _on_white(image: Image.Image) -> Image.Image:
    if image.mode == "RGB":
        return image
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
