"""Finding a font that has the glyphs of a text."""

from functools import cache, lru_cache
from pathlib import Path

from matplotlib import font_manager, get_data_path
from matplotlib.ft2font import FT2Font

from mmhoi.notices import notify

DEFAULT_FONT = str(Path(get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"))


@lru_cache(maxsize=1024)
def legible(text: str) -> tuple[str, str]:
    """Return the text, and the file of a font for it.

    Characters that no installed font has are shown as escape codes, so that names stay distinct.
    """
    missing = _missing_glyphs(DEFAULT_FONT, text)
    if not missing:
        return text, DEFAULT_FONT
    for font in _system_fonts():
        if not _missing_glyphs(font, text):
            return text, font
    _report_missing_font()
    return "".join(ascii(char)[1:-1] if char in missing else char for char in text), DEFAULT_FONT


def _missing_glyphs(font: str, text: str) -> set[str]:
    try:
        face = FT2Font(font)
    except (OSError, RuntimeError):  # Such as a bitmap font.
        return set(text)
    return {char for char in text if char != "\n" and not face.get_char_index(ord(char))}


@cache
def _system_fonts() -> list[str]:
    """List the installed fonts, plain ones first. A last-resort font draws only boxes."""

    def rank(font: str) -> tuple[bool, bool, int]:
        name = Path(font).name.casefold()
        return "sans" not in name, "regular" not in name, len(name)

    fonts = sorted(sorted(font_manager.findSystemFonts()), key=rank)
    return [font for font in fonts if "lastresort" not in font.casefold()]


@cache
def _report_missing_font() -> None:
    notify(
        "No installed font has all the letters of your names, so drawings show their codes. "
        "Install one that has, such as Noto Sans CJK for Chinese, Japanese and Korean"
    )
