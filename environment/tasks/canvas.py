"""Draws the built-in tasks, in their own coordinates."""

from collections.abc import Iterable

import numpy as np

from ...protocol.support.arrays import Array

Point = tuple[float, float]

SKY, GROUND, INK, BLUE, ORANGE = "#f4f7fb", "#cfe0c8", "#25303b", "#0072b2", "#d55e00"
FINER = 2  # it is drawn at this many times its size, which smooths its edges


class Canvas:
    def __init__(self, size: tuple[int, int], low: Point, high: Point) -> None:
        """`size` is in pixels, and `low` and `high` are the corners that it shows."""
        from PIL import Image, ImageDraw

        self.image = Image.new("RGB", (size[0] * FINER, size[1] * FINER), SKY)
        self.pen, self.low, self.high = ImageDraw.Draw(self.image), low, high
        self.scale = np.divide(self.image.size, np.subtract(high, low))

    def polygon(self, points: Iterable[Point], colour: str) -> None:
        self.pen.polygon([*map(self._pixel, points)], colour)

    def line(self, points: Iterable[Point], colour: str, pixels: int = 2) -> None:
        self.pen.line([*map(self._pixel, points)], colour, pixels * FINER)

    def disc(self, centre: Point, radius: float, colour: str) -> None:
        (x, y), reach = self._pixel(centre), radius * self.scale[0]
        self.pen.ellipse((x - reach, y - reach, x + reach, y + reach), colour)

    def array(self) -> Array:
        return np.asarray(self.image.reduce(FINER))

    def _pixel(self, point: Point) -> Point:
        return (point[0] - self.low[0]) * self.scale[0], (self.high[1] - point[1]) * self.scale[1]
