"""Unicode and whitespace normalization of one line of text."""

import re
import unicodedata

# ANSI color codes, non-whitespace control characters, soft hyphens, zero-width spaces and
# byte-order marks. Zero-width joiners are kept, because emoji and Persian spelling need them.
_INVISIBLE = re.compile(
    "\x1b\\[[0-9;]*m|[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\xad\u200b\u2060\ufeff]"
)
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")  # UTF-8 cannot encode these.
_REPLACEMENT_CHARACTER = "\ufffd"


def normalize_text(text: str) -> str:
    """Return `text` in NFC, with invisible characters removed and whitespace collapsed."""
    text = text.strip()
    if "  " in text or not text.isprintable():  # Most lines need no regular expression.
        text = _INVISIBLE.sub("", text)
        text = _LONE_SURROGATE.sub(_REPLACEMENT_CHARACTER, text)
        text = " ".join(text.split())
    return unicodedata.normalize("NFC", text)
