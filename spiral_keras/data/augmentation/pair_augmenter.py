"""Generates synthetic sentence pairs from a corpus, by four kinds of augmentation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from random import Random

import regex

from spiral_keras.data.augmentation.lexicon import Lexicon
from spiral_keras.data.augmentation.numerals import NumeralSlots
from spiral_keras.data.augmentation.random_strings import RandomStringGenerator
from spiral_keras.data.options import Pair
from spiral_keras.text.sentences import join_sentences
from spiral_keras.text.spacing import insert_tag_spaces
from spiral_keras.text.truecasing import Truecaser

FINAL_PUNCTUATION = ".!?。！？ "
# The relative frequency of each kind of string that the "copying" augmentation inserts.
COPIED_STRING_WEIGHTS = {
    "name": 34, "placeholders": 24, "number": 13, "ordinal": 12, "tags": 11, "format_field": 2,
    "address": 2, "emoji": 2,
}  # fmt: skip
EMOJI_LAYOUTS = (
    "{body}{punctuation} {emoji}",
    "{body}{punctuation} {emoji}",
    "{body} {emoji}",
    "{body} {emoji}{punctuation}",
    "{emoji} {body}{punctuation}",
)
CLAUSE_SEPARATORS = (", ", ", ", ", ", "; ", ": ", " – ")
# These also join clauses, if the lexicon aligns them. They leave the word order unchanged.
CONJUNCTIONS = (("und", "and"), ("und", "and"), ("aber", "but"))
ADDITIONAL_SENTENCE_COUNTS = (1, 1, 1, 2, 2, 3, 3, 4, 5)
MAX_REPETITION_COUNT = 6
SLOT_SAMPLING_EXPONENT = 0.7  # Below 1, so that a frequent name does not dominate.
SLOT_OVERSAMPLING_FACTOR = 80  # Relative to the fraction of pairs that have a slot.
_SHORT_FIRST_CLAUSE = regex.compile(r"[\w']+(?: [\w']+)?(?=[,!]|\.$)")
_WORD_EXTERNAL_PUNCTUATION = regex.compile(r"""(?<!\w)\p{P}+|\p{P}+(?!\w)""")


@dataclass
class _SlotPool:
    """The corpus's names, or its numbers, which a random string can replace.

    Attributes:
        max_probability: The upper bound on `probability`.
        probability: How often a random string replaces one of these words instead of a noun.
        words: The words, each repeated in proportion to its sampling weight.
    """

    max_probability: float
    probability: float = 0.0
    words: list[str] = field(default_factory=list)


class PairAugmenter:
    """Generates synthetic pairs.

    Args:
        lexicon: The corpus's pairs and word alignments.
        truecasers: The truecasers of the source and the target language.
    """

    def __init__(self, lexicon: Lexicon, truecasers: Sequence[Truecaser]) -> None:
        self.lexicon = lexicon
        self.truecasers = truecasers
        self.word_pairs = list(lexicon.translations.items())
        corpus_words = [*lexicon.word_counts[0], *lexicon.word_counts[1]]
        self.strings = RandomStringGenerator(corpus_words, truecasers[0].tokenizer.pieces)
        self.numerals = NumeralSlots(lexicon.pairs)
        self.interjections = _find_interjections(lexicon.pairs)
        self.conjunctions = [
            (source, target)
            for words in CONJUNCTIONS
            for source, target in (words, words[::-1])
            if lexicon.translations.get(source) == target
        ]

        self.name_slots = _SlotPool(max_probability=0.9)
        self.number_slots = _SlotPool(max_probability=0.65)
        for word, rows in lexicon.copied_word_rows.items():
            slots = self.number_slots if word[0].isdigit() else self.name_slots
            slots.words += [word] * round(len(rows) ** SLOT_SAMPLING_EXPONENT)
            increment = SLOT_OVERSAMPLING_FACTOR * len(rows) / len(lexicon.pairs)
            slots.probability = min(slots.probability + increment, slots.max_probability)

    def generate_pair(self, kind: str, random: Random, reverse: bool = False) -> Pair:
        """Generate one synthetic pair.

        Args:
            kind: The name of an augmentation setting. "copying" inserts the same random strings or
                ordinal on both sides, "recasing" gives the source as it is truecased from all-caps
                or lowercase input, "fragments" gives a single word, a repeated one or an
                unpunctuated sentence, and "joining" gives a list or several sentences as one.
            random: The only source of randomness.
            reverse: Whether to swap the source and the target.

        Returns:
            The source and the target, with spaces inserted after opening tags.

        Raises:
            ValueError: If `kind` is unknown.
        """
        pair = random.choice(self.lexicon.pairs)
        if kind == "copying":
            pair = self._insert_random_strings(pair, random)
        elif kind == "fragments":
            pair = self._generate_fragment(pair, random)
        elif kind == "joining":
            pair = self._generate_long_pair(pair, random)
        elif kind != "recasing":
            raise ValueError(f"unknown augmentation kind {kind!r}")

        source, target = pair[::-1] if reverse else pair
        if kind == "recasing":
            source = _simulate_recasing(source, self.truecasers[1 if reverse else 0], random)
        return insert_tag_spaces(source), insert_tag_spaces(target)

    def _insert_random_strings(self, pair: Pair, random: Random) -> Pair:
        """Insert the same random string on both sides, and occasionally a second one."""
        generators = {
            "name": self.strings.generate_name,
            "number": self.strings.generate_number,
            "format_field": self.strings.generate_format_field,
            "address": self.strings.generate_address,
        }
        [kind] = random.choices(list(COPIED_STRING_WEIGHTS), list(COPIED_STRING_WEIGHTS.values()))
        if kind == "placeholders":
            return self._insert_placeholders(random)
        if kind == "ordinal":
            ordinal_pair = self.numerals.generate_ordinal_pair(random)
            return ordinal_pair or self._insert_placeholders(random)
        if kind == "tags":
            pair = self._insert_tags(pair, random)
        elif kind == "emoji":
            pair = self._insert_emoji(pair, random)
        else:
            is_numeric = kind == "number" or (kind == "format_field" and random.random() < 0.3)
            slots = self.number_slots if is_numeric else self.name_slots
            pair = self._fill_slot(slots, generators[kind], random)

        if random.random() < 0.15 and (alignment := self.lexicon.find_rarest_alignment(pair)):
            second_kind = random.choice(["name", "name", "number", "format_field"])
            text = generators[second_kind](random)
            pair = _replace_words(pair, alignment, (text, text))
        return pair

    def _fill_slot(
        self, slots: _SlotPool, generate_string: Callable[[Random], str], random: Random
    ) -> Pair:
        """Sample a pair, and replace one of the words in `slots`, or else a noun, on both sides."""
        if random.random() >= slots.probability:
            pair, alignment = self._sample_pair_with_noun(random)
            text = generate_string(random)
            return _replace_words(pair, alignment, (text, text)) if alignment else pair

        word = random.choice(slots.words)
        source, target = self.lexicon.pairs[random.choice(self.lexicon.copied_word_rows[word])]
        text = generate_string(random)
        source, target = (
            _replace_word(sentence, word, text, is_name=True) for sentence in (source, target)
        )
        return source, target

    def _insert_placeholders(self, random: Random) -> Pair:
        """Return up to four clauses, each with placeholders in place of a noun or a number."""
        pair = self._generate_placeholder_clause(random)
        for _ in range(random.choice([0, 0, 0, 0, 0, 1, 1, 2, 3])):
            pair = self._concatenate_pairs(pair, self._generate_placeholder_clause(random), random)
        return pair

    def _generate_placeholder_clause(self, random: Random) -> Pair:
        generate = self.strings.generate_placeholder
        sample = random.random()
        if sample < 0.3 and (
            pair := self.numerals.generate_quantity_pair(generate(random), random)
        ):
            return pair
        if sample < 0.55:
            return self._fill_slot(
                random.choice([self.name_slots, self.number_slots]), generate, random
            )

        pair, noun = self._sample_pair_with_noun(random)
        if not noun:
            return pair
        if sample < 0.7:  # An apposition, as in "the file 47".
            number = generate(random)
            return _replace_words(pair, noun, (f"{noun[0]} {number}", f"{noun[1]} {number}"))
        if sample < 0.85:  # A list, as in "23, 47 and 58" or "23 eggs, 47 apples".
            has_nouns = random.random() < 0.5
            items = []
            for _ in range(random.randint(2, 8)):
                number = generate(random)
                words = self._sample_pair_with_noun(random)[1] if has_nouns else None
                items.append(
                    (f"{number} {words[0]}", f"{number} {words[1]}") if words else (number, number)
                )
            return _replace_words(pair, noun, self._join_items(items, random))
        for words in self.lexicon.find_alignments(pair):
            if words == noun or _is_probable_noun(words):
                number = generate(random)
                pair = _replace_words(pair, words, (number, number))
        return pair

    def _insert_tags(self, pair: Pair, random: Random) -> Pair:
        """Enclose an aligned word, two, or else the whole sentence, in tags or brackets."""
        opening, closing = self.strings.generate_tag_pair(random)
        alignment = self.lexicon.find_rarest_alignment(pair) if random.random() < 0.8 else None
        spans = alignment or pair
        enclosed_spans = opening + spans[0] + closing, opening + spans[1] + closing
        others = [words for words in self.lexicon.find_alignments(pair) if words != alignment]
        if alignment and others and random.random() < 0.3:
            words = random.choice(others)
            opening, closing = self.strings.generate_tag_pair(random)
            enclosed_words = opening + words[0] + closing, opening + words[1] + closing
            # Marking the first word beforehand keeps it from matching inside the new tags.
            pair = _replace_words(pair, spans, ("\n", "\n"))
            source, target = _replace_words(pair, words, enclosed_words)
            return source.replace("\n", enclosed_spans[0]), target.replace("\n", enclosed_spans[1])
        return _replace_words(pair, spans, enclosed_spans)

    def _insert_emoji(self, pair: Pair, random: Random) -> Pair:
        layout = random.choice(EMOJI_LAYOUTS)
        emoji = self.strings.generate_emoji(random)
        source, target = (
            layout.format(body=body, punctuation=punctuation, emoji=emoji)
            for body, punctuation in map(_split_final_punctuation, pair)
        )
        return source, target

    def _generate_fragment(self, pair: Pair, random: Random) -> Pair:
        """Return a name, an aligned word, a repetition, or `pair` without its final punctuation."""
        sample = random.random()
        if sample < 0.1:
            name = self.strings.generate_name(random)
            return name, name
        if sample < 0.6 and self.word_pairs:
            return random.choice(self.word_pairs)
        if sample < 0.8 and (repetition := self._generate_repetition(pair, random)):
            return repetition
        source, target = (sentence.rstrip(FINAL_PUNCTUATION) or sentence for sentence in pair)
        return source, target

    def _generate_repetition(self, pair: Pair, random: Random) -> Pair | None:
        """Repeat an interjection ("No, no, no!"), or a word of `pair` alone or in its position."""
        alignments = self.lexicon.find_alignments(pair)
        sample = random.random()
        if sample < 0.5 and self.interjections:
            words = random.choice(self.interjections)
        elif alignments:
            words = random.choice(alignments)
        else:
            return None
        is_inside_sentence = sample > 0.8
        count = random.randint(2, 3 if is_inside_sentence else MAX_REPETITION_COUNT)
        source, target = (
            word + f", {self.lexicon.lowercase_first_word(word, side)}" * (count - 1)
            for side, word in enumerate(words)
        )
        if is_inside_sentence:
            return _replace_words(pair, words, (source, target))
        punctuation = random.choice("!!.")
        return source[0].upper() + source[1:] + punctuation, target[0].upper() + target[
            1:
        ] + punctuation

    def _generate_long_pair(self, pair: Pair, random: Random) -> Pair:
        """Return a pair with a list in place of a noun, or `pair` joined with up to five more."""
        if random.random() < 0.25:
            noun_pair, noun = self._sample_pair_with_noun(random)
            if noun:
                return self._replace_noun_with_list(noun_pair, noun, random)
        additional_count = random.choice(ADDITIONAL_SENTENCE_COUNTS)
        for next_pair in random.choices(self.lexicon.pairs, k=additional_count):
            pair = self._concatenate_pairs(pair, next_pair, random)
        return pair

    def _replace_noun_with_list(self, pair: Pair, noun: Pair, random: Random) -> Pair:
        items = []
        for _ in range(random.randint(1, 12)):
            _, alignment = self._sample_pair_with_noun(random)
            if alignment:
                items.append(alignment)
        return _replace_words(pair, noun, self._join_items([*items, noun], random))

    def _join_items(self, items: list[Pair], random: Random) -> Pair:
        """Join each side's items with commas, and sometimes the last two with "and"."""
        sources, targets = [source for source, _ in items], [target for _, target in items]
        if self.conjunctions and len(items) > 1 and random.random() < 0.5:
            for side, conjunction in zip((sources, targets), self.conjunctions[0], strict=True):
                side[-2:] = [f"{side[-2]} {conjunction} {side[-1]}"]
        return ", ".join(sources), ", ".join(targets)

    def _concatenate_pairs(self, first: Pair, second: Pair, random: Random) -> Pair:
        """Join two pairs as separate sentences or, in scripts with spaces, mostly as clauses."""
        if random.random() < 0.15 or " " not in first[0] or " " not in first[1]:
            return join_sentences([first[0], second[0]]), join_sentences([first[1], second[1]])
        separators = (random.choice(CLAUSE_SEPARATORS),) * 2
        are_statements = first[0].endswith(".") and second[0].endswith(".")
        if self.conjunctions and are_statements and random.random() < 0.4:
            source_word, target_word = random.choice(self.conjunctions)
            separators = f", {source_word} ", f", {target_word} "
        sides = []
        for side in (0, 1):
            first_clause = first[side].rstrip(FINAL_PUNCTUATION)
            second_clause = self.lexicon.lowercase_first_word(second[side], side)
            sides.append(first_clause + separators[side] + second_clause)
        return sides[0], sides[1]

    def _sample_pair_with_noun(self, random: Random) -> tuple[Pair, Pair | None]:
        """Return a pair and its rarest alignment, preferring a noun among four sampled pairs."""
        for pair in random.choices(self.lexicon.pairs, k=4):
            alignment = self.lexicon.find_rarest_alignment(pair)
            if alignment and _is_probable_noun(alignment):
                break
        return pair, alignment


def _is_probable_noun(alignment: Pair) -> bool:
    """A word that is capitalized in only one language is probably a German noun."""
    return alignment[0][0].isupper() != alignment[1][0].isupper()


def _find_interjections(pairs: Sequence[Pair]) -> list[Pair]:
    """Return the first clauses of at most two words, such as "Ja" and "Yes", with repeats."""
    interjections = []
    for source, target in pairs:
        source_match = _SHORT_FIRST_CLAUSE.match(source)
        target_match = source_match and _SHORT_FIRST_CLAUSE.match(target)
        if (
            source_match
            and target_match
            and " " not in min(source_match[0], target_match[0], key=len)
        ):
            interjections.append((source_match[0], target_match[0]))
    return interjections


def _simulate_recasing(source: str, truecaser: Truecaser, random: Random) -> str:
    """Return `source` as `translate` would truecase it after all-caps or lowercase input."""
    if random.random() < 0.35:
        return truecaser.truecase(truecaser.to_uppercase(source))
    if random.random() < 0.85:  # Lowercase input usually lacks punctuation too.
        source = " ".join(_WORD_EXTERNAL_PUNCTUATION.sub("", source).split()) or source
    return truecaser.truecase(truecaser.to_lowercase(source))


def _replace_words(pair: Pair, old: Pair, new: Pair) -> Pair:
    """On each side of `pair`, replace the first whole-word occurrence of `old` with `new`."""
    return _replace_word(pair[0], old[0], new[0]), _replace_word(pair[1], old[1], new[1])


def _replace_word(sentence: str, old: str, new: str, is_name: bool = False) -> str:
    """Replace the first whole word `old`. A name is replaced everywhere, also in "Toms".

    Compiling a regular expression for each word would take most of the augmentation's time.
    """
    start = sentence.find(old)
    while start >= 0:
        end = start + len(old)
        following = sentence[end : end + 2]
        ends_word = not following[:1].isalnum() or (is_name and not following[1:].isalnum())
        if ends_word and not sentence[start - 1 : start].isalnum():
            sentence = sentence[:start] + new + sentence[end:]
            if not is_name:
                break
            end = start + len(new)
        start = sentence.find(old, end)
    return sentence


def _split_final_punctuation(sentence: str) -> tuple[str, str]:
    body = sentence.rstrip(FINAL_PUNCTUATION)
    return body, sentence[len(body) :]
