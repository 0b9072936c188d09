"""Ours: the changes to a phrase's neighbors that English or German grammar requires of it.

These are rules, because a model's scores follow the source word and not its replacement. Where the
case of a German noun phrase is ambiguous, there are several alternatives for a model to score.
"""

import re

from spiral_keras.text.edits import Edit
from spiral_keras.text.german_gender import PLURAL, guess_gender

_MARKUP = r"""(?:[*_~`"'„“(\[]|<[^<>]*>)*"""  # What may stand between an article and its noun.
_PRECEDING_WORD = re.compile(rf"(?<![\w'’-])([^\W\d_]+) {_MARKUP}$")
_FOLLOWING_WORD = re.compile(rf"{_MARKUP} ([^\W\d_]+(?:'t)?)\b")

_VOWEL_SOUND = re.compile(
    r"(?i:hour|honest|hono|heir|(?!eu|ewe|one\b|once|uni(?![nmd])|unanim|u[bfklrst][aeiou])[aeiou])"
    r"|8|1[18](?:[0-9]{3}|,[0-9]{3})*(?![0-9])"
)
_INITIALISM = re.compile(r"[A-Z]{1,3}(?![A-Za-z])|[B-DF-HJ-NP-TV-Z]{4,}\b")
_ENGLISH_PLURAL = re.compile(
    r"(?:^| )(?:(?!(?:lens|news|series|species|means)$)[a-z-]+(?:[^aiosuc]|[^i]c)s"
    r"|children|people|men|women|feet|teeth|mice|they|we)$",
    re.IGNORECASE,
)
_END_OF_NOUN_PHRASE = re.compile(
    r"\W*$|[,;:]| (?:is|are|was|were|has|have|and|or|in|on|at|for|to|of|with|from"
    r"|today|yesterday)\b"
)
# A subject begins its clause, after at most a determiner and an adjective.
_BEFORE_SUBJECT = re.compile(
    r"(?:^|[,:;] )\W*(?:(?!(?i:one|each|which|eine[rs]) )\w+ (?:\w+ )?)?\W*$"
)
_PLURAL_FORMS = {
    "en": {
        "this": "these", "that": "those", "is": "are", "was": "were", "has": "have", "does": "do",
        "isn't": "aren't", "wasn't": "weren't", "hasn't": "haven't", "doesn't": "don't",
    },
    "de": {"ist": "sind", "war": "waren", "hat": "haben", "wird": "werden"},
}  # fmt: skip


def _parse_paradigm(forms: str) -> list[str]:
    """Split the nominative, accusative, dative and genitive of each gender and of the plural."""
    return [form.strip("-") for form in forms.split()]  # "-" is an empty ending.


_DEFINITE = _parse_paradigm("der den dem des  die die der der  das das dem des  die die den der")
_STRONG = _parse_paradigm("er en em es  e e er er  es es em es  e e en er")
_INDEFINITE = _parse_paradigm("- en em es  e e er er  - - em es  e e en er")
_WEAK = _parse_paradigm("e en en en  e e en en  e e en en  en en en en")
_MIXED = _parse_paradigm("er en en en  e e en en  es es en en  en en en en")
_RELATIVE = _parse_paradigm(
    "der den dem dessen  die die der deren  das das dem dessen  die die denen deren"
)
_CASE_COUNT = 4
_CONTRACTIONS = {
    "im": "in dem", "ins": "in das", "am": "an dem", "ans": "an das", "zum": "zu dem",
    "zur": "zu der", "vom": "von dem", "beim": "bei dem", "aufs": "auf das",
}  # fmt: skip
_DATIVE_PREPOSITIONS = ("aus", "bei", "mit", "nach", "seit", "von", "zu")
_ACCUSATIVE_PREPOSITIONS = ("durch", "für", "gegen", "ohne", "um")
_ADJECTIVE_ENDING = re.compile(r"e[mnrs]?$")
_SUBJECT_PRONOUN = re.compile(r"\b(?i:ich|du|er|wir|man)\b|^Sie\b")
_COPULA = re.compile(  # After these, a noun can be in the nominative besides the subject.
    r"\b(?i:bin|bist|ist|sind|war(?:st|en)?|wäre|sein|gewesen|w[eiu]rd\w*|wirst|geworden"
    r"|bl(?:ei|ie)b\w*|wie|als)\b"
)
_RELATIVE_PRONOUN = re.compile(r", (der|die|das|den|dem|denen) (?=[a-zäöü])")
_MAX_MODIFIER_COUNT = 4


def list_agreements(
    text: str, start: int, end: int, old_phrase: str, language_code: str | None
) -> list[list[Edit]]:
    """List the ways to make the neighbors of `text[start:end]` agree with it.

    Args:
        text: The sentence after the replacement.
        start: The offset of the new phrase.
        end: Its end offset.
        old_phrase: The phrase that it has replaced.
        language_code: The language of `text`.

    Returns:
        The edits of at least one alternative. In other languages that one has no edits.
    """
    if language_code == "en":
        return [_find_english_edits(text, start, end, old_phrase)]
    if language_code == "de":
        return _inflect_german_noun_phrase(text, start, end, old_phrase) or [[]]
    return [[]]


def _find_english_edits(text: str, start: int, end: int, old_phrase: str) -> list[Edit]:
    is_plural = bool(_ENGLISH_PLURAL.search(text[start:end]))
    was_plural = bool(_ENGLISH_PLURAL.search(old_phrase))
    if is_plural == was_plural or start == end or not _END_OF_NOUN_PHRASE.match(text, end):
        return _correct_indefinite_article(text, start)
    edits = _inflect_verb(text, start, end, is_plural, "en")
    preceding = _PRECEDING_WORD.search(text, 0, start)
    if preceding and is_plural and preceding[1] in ("a", "an"):
        return [Edit(preceding.start(), preceding.end(1) + 1, ""), *edits]
    if preceding and preceding[1].lower() in ("this", "these", "that", "those"):
        return _change_number(preceding, is_plural, "en") + edits
    return _correct_indefinite_article(text, start) + edits


def _correct_indefinite_article(text: str, start: int) -> list[Edit]:
    """Return the edit that makes "a" or "an" fit the text at `start`, if one is needed."""
    article = _PRECEDING_WORD.search(text, 0, start)
    if not article or article[1].lower() not in ("a", "an"):
        return []
    if article[1] == "A" and any(map(str.isalpha, text[: article.start()])):  # As in "plan A".
        return []
    following = text[start:].lstrip(" *_`\"'(")
    if _INITIALISM.match(following):
        has_vowel_sound = following[0] in "AEFHILMNORSX"
    else:
        has_vowel_sound = bool(_VOWEL_SOUND.match(following))
    form = article[1][0] + "n" * has_vowel_sound
    return [] if form == article[1] else [Edit(*article.span(1), form)]


def _inflect_verb(
    text: str, start: int, end: int, is_plural: bool, language_code: str
) -> list[Edit]:
    """Return the edit of the auxiliary verb after `text[start:end]`, if that is its subject."""
    verb = _FOLLOWING_WORD.match(text, end)
    if not verb or not _BEFORE_SUBJECT.search(text, 0, start):
        return []
    return _change_number(verb, is_plural, language_code)


def _change_number(match: re.Match[str], is_plural: bool, language_code: str) -> list[Edit]:
    forms = _PLURAL_FORMS[language_code]
    if not is_plural:
        forms = {plural: singular for singular, plural in forms.items()}
    form = forms.get(match[1].lower())
    return [Edit(*match.span(1), _match_case(form, match[1]))] if form else []


def _match_case(form: str, original: str) -> str:
    return form[0].upper() + form[1:] if original[0].isupper() else form


def _inflect_german_noun_phrase(
    text: str, start: int, end: int, old_phrase: str
) -> list[list[Edit]]:
    """Put the determiner, the adjectives and the relative pronoun into the new noun's gender."""
    noun = text[start:end].rpartition(" ")[2]
    gender = guess_gender(noun) if noun[:1].isupper() else None
    modifiers, paradigms, previous_word = _parse_german_modifiers(text, start)
    if gender is None or not modifiers:
        return []
    if gender == PLURAL and modifiers[0][1].lower().startswith("ein"):
        return []
    words = [match[1].lower() for match in modifiers]
    cells = [
        cell
        for cell in range(len(_DEFINITE))
        if all(paradigm[cell] == word for paradigm, word in zip(paradigms, words, strict=True))
    ]
    if previous_word in _DATIVE_PREPOSITIONS + _ACCUSATIVE_PREPOSITIONS:
        case = 2 if previous_word in _DATIVE_PREPOSITIONS else 1
        cells = [cell for cell in cells if cell % _CASE_COUNT == case]
    clause = re.split("[,;:]| und ", text[:start])[-1] + re.split("[,;:]| und ", text[end:])[0]
    if _SUBJECT_PRONOUN.search(clause) and not _COPULA.search(clause):  # Then it is an object.
        cells = [cell for cell in cells if cell % _CASE_COUNT != 0] or cells
    # "die" is both feminine and plural, and "der" is also masculine, so the old noun decides.
    old_gender = guess_gender(old_phrase.rpartition(" ")[2])
    cells = [cell for cell in cells if cell // _CASE_COUNT == old_gender] or cells
    is_singular = [cell // _CASE_COUNT != PLURAL for cell in cells]
    verb = _FOLLOWING_WORD.match(text, end)
    has_plural_verb = verb and verb[1] in _PLURAL_FORMS["de"].values()
    if gender != PLURAL and not all(is_singular) and (has_plural_verb or not any(is_singular)):
        return []  # The plural of many nouns, such as "Wagen", equals their singular.
    verb_edits = _inflect_verb(text, start, end, True, "de") if gender == PLURAL else []
    pronoun = _RELATIVE_PRONOUN.match(text, end)

    options = []
    gender_offset = gender * _CASE_COUNT
    for cell in cells:
        forms = [paradigm[gender_offset + cell % _CASE_COUNT] for paradigm in paradigms]
        edits = [
            Edit(*match.span(1), _match_case(form, match[1]))
            for match, form in zip(modifiers, forms, strict=True)
            if form != match[1].lower()
        ]
        edits += verb_edits
        old_offset = cell - cell % _CASE_COUNT
        old_pronouns = _RELATIVE[old_offset : old_offset + _CASE_COUNT]
        if pronoun and pronoun[1] in old_pronouns:
            new_forms = {
                _RELATIVE[gender_offset + case]
                for case, form in enumerate(old_pronouns)
                if form == pronoun[1]
            }
            options += [[*edits, Edit(*pronoun.span(1), form)] for form in sorted(new_forms)]
        else:
            options.append(edits)
    return [list(edits) for edits in dict.fromkeys(map(tuple, options))]


def _parse_german_modifiers(
    text: str, start: int
) -> tuple[list[re.Match[str]], list[list[str]], str]:
    """Return the inflected words before `start`, the paradigm of each, and the word before them."""
    adjectives: list[re.Match[str]] = []
    position = start
    for _ in range(_MAX_MODIFIER_COUNT):
        match = _PRECEDING_WORD.search(text, 0, position)
        if not match:
            break
        word, position = match[1].lower(), match.start()
        determiner = _get_german_determiner(word)
        if determiner:
            forms, endings = determiner
            previous = _PRECEDING_WORD.search(text, 0, position)
            paradigms = [forms, *(_inflect_adjective(x[1], endings) for x in adjectives)]
            return [match, *adjectives], paradigms, previous[1].lower() if previous else ""
        if match[1].islower() and _ADJECTIVE_ENDING.search(word) and len(word) > 3:
            adjectives.insert(0, match)
        elif not adjectives or not match[1].islower():  # An adverb may precede an adjective.
            break
    # Without a determiner, an adjective cannot be told from a verb ("trinke Tee") or a pronoun.
    return [], [], ""


def _get_german_determiner(word: str) -> tuple[list[str], list[str]] | None:
    """Return the paradigm of a determiner, and the endings of the adjectives after it."""
    if word in _DEFINITE:
        return _DEFINITE, _WEAK
    if word in _CONTRACTIONS:
        preposition = _CONTRACTIONS[word].split()[0]
        contractions = {phrase: short for short, phrase in _CONTRACTIONS.items()}
        phrases = [f"{preposition} {article}" for article in _DEFINITE]
        phrases[::_CASE_COUNT] = phrases[1::_CASE_COUNT]  # No preposition takes the nominative.
        phrases[3::_CASE_COUNT] = phrases[2::_CASE_COUNT]  # These do not take the genitive.
        return [contractions.get(phrase, phrase) for phrase in phrases], _WEAK
    if match := re.fullmatch(r"(dies|jed|jen|welch|manch)e[mnrs]?", word):
        return [match[1] + ending for ending in _STRONG], _WEAK
    if match := re.fullmatch(r"([kmds]?ein|ihr|unser|euer|eur)(?:e[mnrs]?)?", word):
        stem = match[1].replace("euer", "eur")
        forms = [stem + ending if ending else stem.replace("eur", "euer") for ending in _INDEFINITE]
        return forms, _MIXED
    return None


def _inflect_adjective(adjective: str, endings: list[str]) -> list[str]:
    stem = _ADJECTIVE_ENDING.sub("", adjective)
    return [stem + ending for ending in endings]
