"""Finds installed fonts for labels in scripts that matplotlib's own font lacks."""

import unicodedata
import warnings
from contextlib import suppress
from functools import cache

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

USUAL = "DejaVu Sans"


def fonts_for(text: str) -> list[font_manager.FontEntry]:
    """Those that its other letters need, after the usual one."""
    usual = font_manager.get_font(font_manager.findfont(USUAL))
    others = [c for c in text if c.isprintable() and not usual.get_char_index(ord(c))]
    return list(dict.fromkeys(filter(None, map(_font_with, others))))


def width_in_letters(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text)


@cache
def _font_with(letter: str) -> font_manager.FontEntry | None:
    for path, font in _installed():
        if font.get_char_index(ord(letter)):
            return _added(path)
    warnings.warn(
        "a label has letters that no installed font can draw: install a font such as Noto Sans for "
        "its script. SVG figures and the report leave the drawing to their viewer",
        stacklevel=1,
    )
    return None


@cache
def _added(path: str) -> font_manager.FontEntry:
    """matplotlib's own list is made once, and so lacks a font that was installed since."""
    font_manager.fontManager.addfont(path)
    return next(own for own in font_manager.fontManager.ttflist if own.fname == path)


@cache
def _installed() -> list[tuple[str, FT2Font]]:
    fonts = []
    for path in sorted(font_manager.findSystemFonts()):
        with suppress(OSError, RuntimeError):
            if (font := FT2Font(path)).scalable:
                fonts.append((path, font))
    return sorted(fonts, key=lambda own: own[1].style_name not in ("Regular", "Book"))
