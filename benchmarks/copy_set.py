"""A synthetic German-English test of copying. Its templates and names are model-written."""

import re
from collections.abc import Collection
from random import Random
from typing import NamedTuple

PEOPLE = """Anna Lukas Jasmin Mehmet Ayşe Svetlana Björn Chiara Dimitri Fatima Giovanni Hannelore
Ingrid Joachim Katarzyna Leopold Malte Nadine Olaf Priya Quentin Renate Sönke Tobias Ulrike Vanessa
Wolfgang Xavier Yusuf Zoe Kwame Nguyen Oksana Pedro Rahul Siobhan Thorsten Uwe Wiebke Amara Bastian
Cem Dagmar Emre Frauke Gudrun Henrik Ilse Jolanda Konstantin Lena Mateo Nils Ottilie Pauline
Ruben Sabine Timo Valentin Waltraud"""
TOWNS = """Göttingen Tübingen Erlangen Rostock Bielefeld Kassel Jena Passau Flensburg Wuppertal
Osnabrück Chemnitz Heidelberg Linz Graz Luzern Utrecht Aarhus Tampere Porto Bilbao Bologna Toulouse
Gdańsk Brno Ljubljana Izmir Mombasa Kumasi Pune Busan Cebu Medellín Rosario Winnipeg Tucson Dunedin
Cottbus Zwickau Paderborn Oldenburg Regensburg Darmstadt Ulm Trier Fulda Celle Husum"""
# Each is "German|English". A slash separates words that are equally correct in a translation.
TEMPLATES = {
    "person": [
        "{} wohnt in einem kleinen Haus.|{} lives in a small house.",
        "Ich habe/gestern {} gestern/gesehen gesehen.|I saw {} yesterday.",
        "Das ist meine Freundin {}.|This is my friend {}.",
        "Hast du schon mit {} gesprochen?|Have you talked to/with {} yet?",
        "Ich glaube, dass/glaube {} krank/ist ist.|I think/that {} is sick.",
    ],
    "town": [
        "Wir fahren morgen nach {}.|We are going to {} tomorrow.",
        "Meine Schwester arbeitet in {}.|My sister works in {}.",
        "Der Zug aus {} ist spät.|The train from {} is late.",
        "{} ist eine schöne Stadt.|{} is a beautiful city.",
    ],
    "number": [
        "Das Buch hat {} Seiten.|The book has {} pages.",
        "In der Stadt leben/gibt {} Menschen/Leute.|There are {} people in the city.",
        "Wir brauchen {} Stühle.|We need {} chairs.",
        "Mein Zimmer hat die Nummer {}.|My room has the number/is {}.",
    ],
    "price": [
        "Das kostet {} Euro.|It costs {} euros.",
        "Ich habe {} Dollar bezahlt.|I paid {} dollars.",
    ],
    "time": [
        "Der Zug fährt um {} Uhr.|The train leaves at {}.",
        "Ich komme um {} an.|I arrive at {}.",
    ],
    "address": [
        "Schreib mir an {}.|Write to me at/to/on {}.",
        "Meine Adresse ist {}.|My address is {}.",
        "Du findest das Bild auf/an/unter {}.|You can find the picture on/at/in {}.",
    ],
    "placeholder": [
        "Hallo {}, wie geht es dir?|Hello/Hi {}, how are you?",
        "Du hast {} neue Nachrichten.|You have {} new messages.",
        "Ich kann {} nicht öffnen.|I cannot open {}.",
    ],
    "tag": [
        "Das ist {sehr} wichtig.|This is {very} important.",
        "Ich habe einen {Hund} gekauft.|I bought a {dog}.",
        "Das Wasser ist {kalt}.|The water is {cold}.",
    ],
    "emoji": [
        "Ich liebe Hunde {}|I love dogs {}",
        "Guten Morgen {}|Good morning {}",
        "{} Heute ist mein Geburtstag.|{} Today is my birthday.",
    ],
}
SPAN_MARKER = "¤"
MAX_EXTRA_WORDS = 3
_TOKEN = re.compile(rf"[\w/']+|{SPAN_MARKER}")
_SLOT = re.compile(r"\{(\w*)\}")


class CopyCase(NamedTuple):
    """A sentence with one span that must be copied."""

    category: str
    source: str
    reference_template: str  # The reference, with SPAN_MARKER in place of the span.
    span: str

    def is_copied(self, translation: str) -> bool:
        """Return whether `translation` contains the span exactly once."""
        return self._mark_span(translation).count(SPAN_MARKER) == 1

    def is_copied_in_context(self, translation: str) -> bool:
        """Return whether the span is copied next to a correct word or sentence boundary.

        The translation may have at most `MAX_EXTRA_WORDS` more words than the reference.
        """
        actual = _tokenize_with_boundaries(self._mark_span(translation))
        expected = _tokenize_with_boundaries(self.reference_template)
        if not self.is_copied(translation) or len(actual) > len(expected) + MAX_EXTRA_WORDS:
            return False
        actual_index = actual.index(SPAN_MARKER)
        expected_index = expected.index(SPAN_MARKER)
        return any(
            actual[actual_index + offset] in expected[expected_index + offset].split("/")
            for offset in (-1, 1)
        )

    def _mark_span(self, translation: str) -> str:
        pattern = re.escape(self.span)
        if self.category == "price":  # Either decimal separator is correct.
            pattern = re.sub(r",|\\\.", "[.,]", pattern)
        return re.sub(rf"(?<!\w){pattern}(?!\w)", SPAN_MARKER, translation)


def _tokenize_with_boundaries(text: str) -> list[str]:
    return ["^", *_TOKEN.findall(text.lower()), "$"]


def generate_cases(
    training_words: Collection[str], split: str, reverse: bool, cases_per_category: int = 60
) -> list[CopyCase]:
    """Generate cases whose spans are not in `training_words`.

    Args:
        training_words: The words of the training data.
        split: "valid" or "test". The two have no name in common.
        reverse: Whether the sources are English.
        cases_per_category: The number of cases for each key of `TEMPLATES`.
    """
    random = Random(split)
    first_index = 1 if split == "test" else 0
    people = [name for name in PEOPLE.split()[first_index::2] if name not in training_words]
    towns = [name for name in TOWNS.split()[first_index::2] if name not in training_words]
    identifiers = [name.lower() for name in people + towns if name.isascii()]
    decimal_separator = "." if reverse else ","

    def sample_value(category: str) -> str:
        number = random.randrange(13, 10 ** random.randint(2, 6))
        values = {
            "person": people,
            "town": towns,
            "number": [str(number)],
            "price": [f"{number % 1000}{decimal_separator}{random.randrange(100):02}"],
            "time": [f"{random.randrange(24)}:{random.randrange(60):02}"],
            "address": [
                f"{random.choice(identifiers)}@example.org",
                f"https://example.com/{random.choice(identifiers)}/{number}",
            ],
            "placeholder": ["{name}", "{count}", "{0}", "%d", "%s", "{{user}}"],
            "tag": ["b", "i", "em", "strong", "mark"],
            "emoji": ["🐶", "😀", "🎉", "🍕", "🚀", "❤️", "👍🏽", "🇩🇪", "☀️", "🥳"],
        }
        values["placeholder"].append("{" + random.choice(identifiers) + "}")
        return random.choice(values[category])

    cases = []
    for category, templates in TEMPLATES.items():
        for index in range(cases_per_category):
            value = sample_value(category)
            while value in training_words and category != "tag":
                value = sample_value(category)
            cases.append(
                _fill_template(category, templates[index % len(templates)], value, reverse)
            )
    return cases


def _fill_template(category: str, template: str, value: str, reverse: bool) -> CopyCase:
    german, english = template.split("|")
    source, target = (english, german) if reverse else (german, english)
    source = re.sub(r"/\w+", "", source)  # Keeps the first of each set of alternatives.
    replacement = rf"<{value}>\1</{value}>" if category == "tag" else value
    (target_slot,) = _SLOT.finditer(target)
    return CopyCase(
        category,
        source=_SLOT.sub(replacement, source),
        reference_template=_SLOT.sub(SPAN_MARKER, target),
        span=target_slot.expand(replacement),
    )
