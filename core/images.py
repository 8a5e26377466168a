"""Reading and writing still images, upright as a browser shows them."""

import io
from pathlib import Path
from typing import cast

import cv2
import numpy as np
from PIL import ExifTags, Image

from salv.core.errors import SalvError
from salv.core.frames import THUMBNAIL_SHAPE, Pixels

IMAGE_SUFFIXES = frozenset({".avif", ".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"})
MAX_PIXELS = 150_000_000
MAX_IMAGE_BYTES = 256 * 2**20
JPEG_QUALITY = 95
_ORIENTATION = ExifTags.Base.Orientation
_QUARTER_TURNS = (5, 6, 7, 8)


def upright_size(file: Path | io.BytesIO, name: str) -> tuple[int, int]:
    """Read width and height from the header alone. `name` is for error messages."""
    too_large = SalvError(f"{name} has more than {MAX_PIXELS:,} pixels, which is SALV's limit.")
    try:
        with Image.open(file) as header:
            if header.width * header.height > MAX_PIXELS:
                raise too_large
            # Pillow turns a TIFF's size by itself. The base method keeps it from decoding a whole PNG.
            turned = header.format != "TIFF" and Image.Image.getexif(header).get(_ORIENTATION) in _QUARTER_TURNS
            return (header.height, header.width) if turned else header.size
    except Image.DecompressionBombError as error:
        raise too_large from error
    except (OSError, ValueError) as error:
        raise SalvError(f"{name} is not an image that SALV can read.") from error


def orientation_of(path: Path) -> int:
    """Return the EXIF orientation of an image that can be read."""
    with Image.open(path) as header:
        return int(Image.Image.getexif(header).get(_ORIENTATION, 1))


def decode_image(content: bytes, name: str) -> Pixels:
    """Decode an image and apply its EXIF orientation."""
    upright_size(io.BytesIO(content), name)  # refuses a small file that claims a vast size
    pixels = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR_RGB)
    if pixels is None:
        raise SalvError(f"{name} is a damaged image, or of a kind that SALV can't decode.")
    return cast(Pixels, pixels)


def read_image(path: Path) -> Pixels:
    if path.stat().st_size > MAX_IMAGE_BYTES:
        raise SalvError(f"{path} is larger than {MAX_IMAGE_BYTES // 2**20} MiB, which is SALV's limit.")
    return decode_image(path.read_bytes(), str(path))


def encode_jpeg(pixels: Pixels) -> bytes:
    bgr = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes()


def resize(pixels: Pixels, long_side: float) -> Pixels:
    """Scale a picture, keeping its shape, so that its longer side has the given length."""
    height, width = pixels.shape[:2]
    scale = long_side / max(height, width)
    size = max(1, round(width * scale)), max(1, round(height * scale))
    if size == (width, height):
        return pixels
    # Bilinear scaling skips pixels below a half, which makes small objects flicker; halving first is
    # several times faster than OpenCV's area filter at an odd ratio.
    while pixels.shape[1] > 2 * size[0] and pixels.shape[0] > 2 * size[1]:
        pixels = cast(Pixels, cv2.resize(pixels, (pixels.shape[1] // 2, pixels.shape[0] // 2)))
    return cast(Pixels, cv2.resize(pixels, size))


def thumbnail(pixels: Pixels) -> Pixels:
    height, width = THUMBNAIL_SHAPE[:2]
    # Sampling 64 points for each cell is many times quicker than averaging every pixel.
    sampled = cv2.resize(pixels, (8 * width, 8 * height))
    return cast(Pixels, cv2.resize(sampled, (width, height), interpolation=cv2.INTER_AREA))
