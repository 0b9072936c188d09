"""Unicode and whitespace normalization."""

import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spiral_keras.text.normalization import normalize_text


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        ("\ufeff  Ein\u00a0Hund\t\tbellt.\r\n", "Ein Hund bellt."),
        ("a\u2028b\x0cc\x85d\u202fe", "a b c d e"),
        ("Ma\u0308dchen", "Mädchen"),
        ("a\x00 \x07 Zu\xadg\u200b \x1b[32mgrün\x1b[0m", "a Zug grün"),
        ("half \ud83d", "half \ufffd"),
    ],
)
def test_whitespace_accents_and_invisible_characters_are_normalized(raw, expected):
    assert normalize_text(raw) == expected


@pytest.mark.parametrize(
    "text", ["你好。", "Привет!", "Ẹ káàárọ̀", "👩\u200d🔬", "می\u200cروم", "½ ﬁ"]
)
def test_every_script_is_preserved(text):
    assert normalize_text(text) == text


@settings(derandomize=True)
@given(st.text() | st.text("ae \t\n\xa0\u0308\u200b\ufeff\x00\x1b[m"))
def test_normalization_is_idempotent_and_gives_one_nfc_line(raw):
    normalized = normalize_text(raw)
    assert normalized == normalize_text(normalized) == " ".join(normalized.split())
    assert unicodedata.is_normalized("NFC", normalized)
