"""PNG and JPEG files, as a viewer shows them."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from thyroid_us.reading.frames import Frame, check_size, to_bytes

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg")


def open_upright(path: Path) -> Image.Image:
    with Image.open(path, formats=("PNG", "JPEG")) as picture:
        check_size(picture.height, picture.width)
        return ImageOps.exif_transpose(picture)


def on_black(picture: Image.Image) -> Image.Image:
    black = Image.new("RGBA", picture.size, "black")
    return Image.alpha_composite(black, picture.convert("RGBA")).convert("RGB")


def read_picture(path: Path) -> Frame:
    picture = open_upright(path)
    if picture.has_transparency_data:
        picture = on_black(picture)
    elif picture.mode not in ("L", "RGB", "I", "I;16"):
        picture = picture.convert("RGB")
    return Frame(to_bytes(np.asarray(picture)))
