"""Puts two episodes side by side, marks the advice, and writes a GIF or an MP4."""

import io
import math
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain
from pathlib import Path

from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFont

from ...environment.tasks.canvas import INK, ORANGE
from ...protocol.errors import BadInput
from ...protocol.support.settings import require
from ..report.fonts import USUAL, fonts_for
from ..storage.atomic import replacing
from .replaying import Take

RATE, MOST_FRAMES, LAST_HELD = 20, 240, 30  # frames a second; in a film; and of its last picture
SHOWN_FOR = 8  # frames, for a piece of advice
WIDTH, MARGIN, HEADER, FOOTER = 360, 12, 52, 46  # pixels
GREY, PALE = "#66717c", "#dde3e9"


def check_format(path: Path) -> None:
    if path.suffix.lower() not in (".gif", ".mp4"):
        raise BadInput(f"{path} must end in .gif or .mp4")
    if path.suffix.lower() == ".mp4":
        require("av", "an MP4", "film")


def frames_of(takes: Sequence[Take], title: str, actions: Sequence[str]) -> Iterator[Image.Image]:
    longest = max(len(take.pictures) for take in takes) - 1
    stride = max(math.ceil(longest / MOST_FRAMES), 1)
    steps = [*range(0, longest, stride), *[longest] * LAST_HELD]
    first = Image.open(io.BytesIO(takes[-1].pictures[0]))
    size = WIDTH, 2 * round(min(WIDTH * first.height / first.width, 1.5 * WIDTH) / 2)
    for step in steps:
        whole = len(takes) * (WIDTH + MARGIN) + MARGIN, HEADER + size[1] + FOOTER
        frame = Image.new("RGB", whole, "white")
        _write(frame, (MARGIN, 8), title, GREY)
        for number, take in enumerate(takes):
            corner = MARGIN + number * (WIDTH + MARGIN), HEADER
            _draw_picture(frame, corner, size, take, step)
            _draw_advice(frame, corner, size, take, step, stride, actions)
            _draw_timeline(frame, (corner[0], HEADER + size[1] + 8), take, step, longest)
        yield frame


def _draw_picture(
    frame: Image.Image, corner: tuple[int, int], size: tuple[int, int], take: Take, step: int
) -> None:
    _write(frame, (corner[0], corner[1] - 22), take.label, INK)
    if content := next(filter(None, take.pictures[step::-1]), None):
        picture = Image.open(io.BytesIO(content))
        blocky = picture.width < WIDTH / 2  # a game of a few pixels stays sharp
        how = Image.Resampling.NEAREST if blocky else Image.Resampling.LANCZOS
        frame.paste(picture.resize(size, how), corner)
    box = (*corner, corner[0] + size[0] - 1, corner[1] + size[1] - 1)
    ImageDraw.Draw(frame).rectangle(box, outline=PALE)


def _draw_advice(
    frame: Image.Image,
    corner: tuple[int, int],
    size: tuple[int, int],
    take: Take,
    step: int,
    stride: int,
    actions: Sequence[str],
) -> None:
    given = take.ledger[take.ledger["step"] <= step]
    if (
        len(given)
        and step - given["step"][-1] < SHOWN_FOR * stride
        and step < len(take.pictures) - 1
    ):
        pen, (x, y) = ImageDraw.Draw(frame), corner
        pen.rectangle((x, y, x + size[0] - 1, y + size[1] - 1), outline=ORANGE, width=4)
        text = f"Advice: {actions[given['advised'][-1]]}"
        pen.rectangle((x, y, x + min(_font(text).getlength(text) + 16, WIDTH - 1), y + 24), ORANGE)
        _write(frame, (x + 8, y + 4), text, "white")


def _draw_timeline(
    frame: Image.Image, corner: tuple[int, int], take: Take, step: int, longest: int
) -> None:
    pen, (x, y), last = ImageDraw.Draw(frame), corner, len(take.pictures) - 1
    step, scale = max(min(step, last), 0), (WIDTH - 2) / max(longest, 1)
    pen.rectangle((x, y + 3, x + WIDTH - 1, y + 7), PALE)
    pen.rectangle((x, y + 3, x + step * scale, y + 7), GREY)
    given = take.ledger["step"][take.ledger["step"] <= step].tolist()
    for moment in given:
        pen.rectangle((x + moment * scale, y - 1, x + moment * scale + 1, y + 11), ORANGE)
    if take.reward is None:
        text = "Its session ended before this episode"
    else:
        text = f"{step:,} steps, reward {take.reward:.4g}" if step == last else f"Step {step:,}"
    left = f"; advice left: {take.budget - len(given):,}" * bool(take.budget)
    _write(frame, (x, y + 16), text + left, INK)


def _write(frame: Image.Image, place: tuple[int, int], text: str, colour: str) -> None:
    font = _font(text := " ".join(text.split()))
    while font.getlength(text) > WIDTH:
        text = text[:-2] + "…"
    ImageDraw.Draw(frame).text(place, text, colour, font)


def _font(text: str) -> ImageFont.FreeTypeFont:
    others = [] if text.isascii() else fonts_for(text)
    return _loaded(others[0].fname if others else font_manager.findfont(USUAL))


@cache
def _loaded(path: str) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(path, 14)


def write_film(frames: Iterator[Image.Image], path: Path) -> None:
    first = next(frames)
    with replacing(path) as draft:
        if path.suffix.lower() == ".mp4":
            return _write_mp4(first, frames, draft)
        # With one palette, a frame stores only what has changed since the last.
        every = [first, *frames]
        samples = every[:: max(len(every) // 12, 1)]
        sheet = Image.new("RGB", (first.width, first.height * len(samples) + 20), ORANGE)
        for number, frame in enumerate(samples):
            sheet.paste(frame, (0, number * first.height))
        palette = sheet.quantize(64, Image.Quantize.MAXCOVERAGE)
        head, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in every)
        head.save(draft, "gif", save_all=True, append_images=rest, duration=1000 // RATE, loop=0)


def _write_mp4(first: Image.Image, rest: Iterator[Image.Image], path: Path) -> None:
    import av

    with av.open(str(path), "w", format="mp4") as file:
        stream = file.add_stream("libx264", RATE, width=first.width, height=first.height)
        for frame in chain([first], rest):
            file.mux(stream.encode(av.VideoFrame.from_image(frame)))
        file.mux(stream.encode())
