"""Synthetic pairs with ordinals and quantities, for a corpus of German and English.

A corpus spells most numbers out, so a model sees few in digits. The patterns here find the
positions where digits could stand. In any other language pair they match nothing.
"""

import re
from collections.abc import Sequence
from random import Random
from typing import NamedTuple

from spiral_keras.data.options import Pair

_GERMAN_DETERMINER = (
    r"\b(?:[Dd](?:er|ie|as|en|em|es)|[AaIi]m|[Zz]u[mr]|vom|[MmDdSs]ein\w*|[Ii]hr\w+) "
)
_ENGLISH_DETERMINER = r"\b(?:[Tt]he|[Mm]y|[Yy]our|[Hh]is|[Hh]er|[Oo]ur|[Tt]heir) "
_ENGLISH_MONTH = (
    r"\b(?:January|February|March|April|May|June|July|August|September|October|November|December) "
)
_GERMAN_CARDINAL = r"(?:zwei|drei|vier|fünf|sechs|sieben|acht|neun|zehn|elf|zwölf|\w+[zß]ig|\d+)"
_ENGLISH_CARDINAL = (
    r"(?:(?:twen|thir|for|fif|six|seven|eigh|nine)ty(?:-\w+)?"
    r"|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\d+)"
)
# Each entry is a German and an English pattern, whose group 1 is the text to replace.
_ORDINAL_PATTERNS = (
    _GERMAN_DETERMINER + r"(\d{1,2}\.|(?:erst|zweit|dritt|viert|fünft|sechst|siebt|acht|neunt"
    r"|\w*zehnt|elft|zwölft|\w+[zß]igst)en?)(?= [A-ZÄÖÜ])",
    rf"(?:{_ENGLISH_DETERMINER}|{_ENGLISH_MONTH})(\d+(?:st|nd|rd|th)|(?:\w+-)?(?:first|second|third"
    r"|(?:four|fif|six|seven|eigh|nin|ten|eleven|twelf|\w+teen|\w+tie)th))\b",
)
# An ordinal fits wherever these adjectives do, and they precede many more nouns.
_ADJECTIVE_PATTERNS = (
    _GERMAN_DETERMINER + r"((?:neu|nächst|letzt)e[nrs]?)(?= [A-ZÄÖÜ])",
    _ENGLISH_DETERMINER + r"(new|next|last)(?= \w)",
)
_CARDINAL_PATTERNS = (
    rf"(?<= )({_GERMAN_CARDINAL})(?= [A-ZÄÖÜ])",
    rf"(?<= )({_ENGLISH_CARDINAL})(?= (?!hundred|thousand|million)[a-z])",
)
# One placeholder stands for "200 ml" or "5 €", so it must fit where a number and its unit do.
_QUANTITY_PATTERNS = (
    rf"(?<= )((?:eine?n?|{_GERMAN_CARDINAL}) (?:Glas|Gläser|Tassen?|Flaschen?|Liter|Pfund|Stück"
    r"|Kilo\w*|Gramm|Meilen?|(?:Zentim|M)etern?|Fuß|Dollar|Euro|Yen|Grad|Prozent))\b",
    rf"(?<= )((?:an?|one|{_ENGLISH_CARDINAL}) (?:glass(?:es)?|cup|bottle|liter|pound|piece"
    r"|kilo\w*|gram|mile|(?:centi)?meter|feet|dollar|euro|yen|degree|percent)s?|\$\d+(?![.,]\d))\b",
)


class NumeralSlot(NamedTuple):
    """A pair with one position on each side where a numeral can stand."""

    source: re.Match[str]
    target: re.Match[str]
    is_source_german: bool

    def fill(self, german: str, english: str) -> Pair:
        """Return the pair with each language's numeral in its position."""
        texts = (german, english) if self.is_source_german else (english, german)
        source, target = (
            match.string[: match.start(1)] + text + match.string[match.end(1) :]
            for match, text in zip((self.source, self.target), texts, strict=True)
        )
        return source, target


class NumeralSlots:
    """The positions in a corpus where a numeral can stand.

    Args:
        pairs: The sentence pairs, in either direction.

    Attributes:
        ordinals: The positions of ordinals, as in "im sechsten Stock".
        adjectives: The positions of adjectives that an ordinal can replace, as in "my new car".
        cardinals: The positions of numbers above 1 before a noun, as in "three days".
        quantities: The positions of a number and its unit, as in "a liter of milk".
    """

    def __init__(self, pairs: Sequence[Pair]) -> None:
        german_side = _find_german_side(pairs)
        self.ordinals = _find_slots(pairs, _ORDINAL_PATTERNS, german_side)
        self.adjectives = _find_slots(pairs, _ADJECTIVE_PATTERNS, german_side)
        self.cardinals = _find_slots(pairs, _CARDINAL_PATTERNS, german_side)
        self.quantities = _find_slots(pairs, _QUANTITY_PATTERNS, german_side)

    def generate_ordinal_pair(self, random: Random) -> Pair | None:
        """Return a pair with a random ordinal in digits, or None if the corpus has no position."""
        slots = self.ordinals if random.random() < 0.65 else self.adjectives
        slots = slots or self.ordinals or self.adjectives
        if not slots:
            return None
        value = random.randint(1, random.choice([9, 31, 31, 99, 125]))
        return random.choice(slots).fill(f"{value}.", format_english_ordinal(value))

    def generate_quantity_pair(self, number: str, random: Random) -> Pair | None:
        """Return a pair with `number` as a count or a quantity, or None if there is no position."""
        slots = self.quantities if random.random() < 0.4 else self.cardinals
        return random.choice(slots).fill(number, number) if slots else None


def format_english_ordinal(value: int) -> str:
    """Return "1st", "2nd", "11th" or "23rd" for `value`."""
    if 11 <= value % 100 <= 13:
        return f"{value}th"
    return str(value) + {1: "st", 2: "nd", 3: "rd"}.get(value % 10, "th")


def _find_german_side(pairs: Sequence[Pair]) -> int:
    """Return the side with fewer English determiners in a sample: 0 (source) or 1 (target)."""
    source_count, target_count = (
        len(re.findall(_ENGLISH_DETERMINER, " ".join(pair[side] for pair in pairs[:1000])))
        for side in (0, 1)
    )
    return int(source_count > target_count)


def _find_slots(pairs: Sequence[Pair], patterns: Pair, german_side: int) -> list[NumeralSlot]:
    """Return the pairs in which each language's pattern matches exactly once."""
    german_pattern, english_pattern = map(re.compile, patterns)
    slots = []
    for pair in pairs:
        if not english_pattern.search(pair[1 - german_side]):
            continue
        german = list(german_pattern.finditer(pair[german_side]))
        english = list(english_pattern.finditer(pair[1 - german_side]))
        if len(german) == len(english) == 1:
            matches = (english[0], german[0]) if german_side else (german[0], english[0])
            slots.append(NumeralSlot(*matches, is_source_german=german_side == 0))
    return slots
