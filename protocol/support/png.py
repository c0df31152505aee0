"""A task's frame as a picture that is small enough to send."""

import io

import numpy as np

from .arrays import Array


def as_png(frame: Array, largest_side: int) -> bytes:
    from PIL import Image

    image, content = Image.fromarray(np.array(frame)), io.BytesIO()
    image.thumbnail((largest_side, largest_side))
    image.save(content, "png", compress_level=1)
    return content.getvalue()
