"""A synthetic test of real text: numbers, addresses, code, markup, quotes and foreign characters.

python -m benchmarks.protected_spans [--model DIR] [--seed N] [--show-failures]

The frames and the lists are model-written, and none comes from the training augmentation. Half of
the sentences are German and half are English, so the model must have both directions.
"""

import re
from collections import defaultdict
from pathlib import Path
from random import Random
from statistics import fmean
from typing import NamedTuple

import click

import spiral_keras

CASE_COUNT = 500
REPORTED_SEED = 2  # Seed 1 was used for development.
# A German and an English sentence. The word after ^ must stand within two words of the span.
FRAMES = {
    "price": [
        "Die Reparatur hat {} ^gekostet/kostete/kostet.|The repair ^cost/costs {}.",
        "Mein Onkel hat mir {} ^gegeben/mir.|My uncle gave ^me {}.",
        "Für das Zimmer ^zahlen/bezahlen/wir wir {}.|We ^pay/paying {} for the room.",
    ],
    "number": [
        "Im Wald stehen {} ^Bäume.|There are {} ^trees in the forest.",
        "Die Firma hat letztes Jahr {} ^Autos verkauft.|The company sold {} ^cars last year.",
    ],
    "quantity": [
        "Der Schrank ist {} ^breit.|The closet is {} ^wide.",
        "Wir haben nur noch {} ^Wasser.|We only have {} of ^water left.",
        "Das Ergebnis ^war {}.|The result ^was {}.",
    ],
    "range": [
        "Die Fahrt dauert {} ^Stunden.|The trip takes {} ^hours.",
        "Wir erwarten {} ^Gäste.|We expect {} ^guests.",
    ],
    "list": [
        "Die Antworten ^sind/lauten {}.|The answers ^are {}.",
        "Bitte lies die ^Seiten {}.|Please read ^pages/page {}.",
    ],
    "code": [  # Versions, dates, times and phone numbers, which must not be converted.
        "Auf dem Zettel ^steht/Notiz/sagt/stand {}.|The note ^says/said/paper/on/note {}.",
        "Die richtige Antwort ^ist/lautet {}.|The correct answer ^is {}.",
    ],
    "address": [
        "Schick die Fotos bitte ^an/zu/nach {}.|Please send the photos ^to {}.",
        "Ich habe {} gestern ^gefunden/habe/fand.|I ^found {} yesterday.",
        "Warum ^funktioniert {} nicht?|Why doesn't {} ^work/doesn't?",
    ],
    "foreign": [
        "Meine Großmutter kommt ^aus {}.|My grandmother comes ^from {}.",
        "Was ^bedeutet/heißt {}?|What does {} ^mean?",
    ],
    "several": [
        "Ich habe {} ^für {} gekauft.|I bought {} ^for {}.",
        "Wenn {} fehlt, ^brauchen/wir wir {} und {}.|If {} is missing, we ^need {} and {}.",
    ],
    "markup": [
        "Mein Bruder hat einen {roten} Hut.|My brother has a {red} hat.",
        "Wir treffen uns {morgen} im Park.|We will meet in the park {tomorrow}.",
        "Vergiss deinen {Schlüssel} nicht!|Don't forget your {key}!",
    ],
    "quotes": [
        "Der Lehrer sagte: {Öffnet eure Bücher.}|The teacher said: {Open your books.}",
        "{Ich bin müde}, sagte meine Mutter.|{I am tired}, my mother said.",
    ],
}
UNITS = ("kg", "g", "cm", "mm", "m²", "km/h", "l", "ml", "°C", "%", "kWh", "GB", "ft")
STEMS = ("urlaub", "notes", "plan-b", "отчёт", "été", "data_2", "Rechnung", "αρχείο")
ADDRESSES = (
    "{}.xlsx", "{}.tar.gz", "{}.ch", "{}@example.org", "https://example.org/wiki/{}", "`{} --all`",
    "/srv/{}/index", "www.example.net/{}?id=7",
)  # fmt: skip
FOREIGN_TEXTS = (
    "Αθήνα",
    "Київ",
    "東京",
    "서울",
    "القاهرة",
    "Hà Nội",
    "ירושלים",
    "Tromsø",
    "☕",
    "∞",
)
MARKUP = ("**{}**", "*{}*", "_{}_", "<b>{}</b>", '<a href="/x">{}</a>', "[{}](https://example.org)")
LINE_MARKERS = ("", "", "- ", "## ", "3. ", "> ")
QUOTES = ("»{}«", "«{}»", "“{}”", "„{}“")
_WORD = re.compile(r"[\w']+|¤")


class Case(NamedTuple):
    """One synthetic sentence.

    Attributes:
        category: A key of `FRAMES`.
        pair: The translation direction.
        source: The sentence.
        patterns: Regular expressions that a correct translation matches exactly once each.
        neighbors: Words of which one should stand near a span, if any.
    """

    category: str
    pair: str
    source: str
    patterns: list[str]
    neighbors: list[str]

    def is_intact(self, translation: str) -> bool:
        """Return whether each span occurs once, with no other digit, markup or broken character."""
        masked, counts = self._mask_spans(translation)
        return set(counts) == {1} and not re.search(r'[0-9\ufffd*<>`"„“”«»]', masked)

    def is_in_context(self, translation: str) -> bool:
        """Return whether the translation is intact, and has a span beside an expected word."""
        words = _WORD.findall(self._mask_spans(translation)[0].lower())
        nearby = {
            word
            for index, token in enumerate(words)
            if token == "¤"
            for word in words[max(index - 2, 0) : index + 3]
        }
        return self.is_intact(translation) and bool(
            not self.neighbors or nearby & {*self.neighbors}
        )

    def _mask_spans(self, text: str) -> tuple[str, list[int]]:
        counts = []
        for pattern in sorted(self.patterns, key=len, reverse=True):
            text, count = re.subn(pattern, "¤", text)
            counts.append(count)
        return text, counts


def generate_span(category: str, random: Random) -> tuple[str, str]:
    """Return the German and the English form of a random span."""
    integer = random.randint
    if category == "several":
        category = random.choice(["price", "quantity", "address", "foreign"])
    decimal = f"{random.uniform(2, 10 ** integer(1, 4)):,.{integer(1, 2)}f}"
    amount = random.choice([decimal, integer(2, 999), -integer(2, 40)])
    numbers = {
        "price": random.choice(["{} €", "£{}", "${}", "{} ¥", "{} CHF"]).format(decimal),
        "number": f"{integer(1000, 10 ** integer(4, 7)):,}",
        "quantity": f"{amount} {random.choice(UNITS)}",
    }
    if category in numbers:
        return numbers[category].translate(str.maketrans(".,", ",.")), numbers[category]

    codes = [
        f"{integer(1, 9)}.{integer(0, 20)}.{integer(0, 9)}",
        f"{integer(1, 28)}.{integer(1, 12)}.{integer(1950, 2030)}",
        f"{integer(0, 23)}:{integer(10, 59)}",
        f"+{integer(1, 49)} {integer(20, 999)} {integer(1000, 999999)}",
        f"XK-{integer(10, 9999)}",
    ]
    text = {
        "range": f"{integer(2, 9)}{random.choice('–-')}{integer(10, 60)}",
        "list": ", ".join(map(str, sorted(random.sample(range(2, 400), integer(3, 20))))),
        "code": random.choice(codes),
        "address": random.choice(ADDRESSES).format(random.choice(STEMS)),
        "foreign": random.choice(FOREIGN_TEXTS),
    }[category]
    return text, text


def generate_case(category: str, side: int, random: Random) -> Case:
    """Return a random case whose source is German (`side` 0) or English (1)."""
    frames = random.choice(FRAMES[category]).split("|")
    source = re.sub(r"\^|/[\w']+", "", frames[side])
    target = frames[1 - side]
    neighbors = (
        "/".join(re.findall(r"\^([\w'/]+)", target)).lower().split("/") if "^" in target else []
    )
    if category == "quotes":
        source = re.sub(r"\{(.*)\}", lambda x: random.choice(QUOTES).format(x[1]), source)
        patterns = [r'["„“«»][^"„“”«»]{8,}["“”«»]']
    elif category == "markup":
        opening, closing = random.choice(MARKUP).split("{}")
        marker = random.choice(LINE_MARKERS)
        source = marker + source.replace("{", opening).replace("}", closing)
        words = re.findall(r"\{(.*)\}", target)[0].removesuffix("en")  # In any inflection.
        patterns = [f"{re.escape(opening)}(?i:{words})\\w*{re.escape(closing)}"]
        patterns += [f"^{re.escape(marker)}"] if marker else []
    else:
        spans: dict[str, str] = {}
        while len(spans) < source.count("{}"):
            forms = generate_span(category, random)
            spans[forms[side]] = forms[1 - side]
        source = source.format(*spans)
        patterns = [rf"(?<![\w.]){re.escape(span)}(?!\w)" for span in spans.values()]
    return Case(category, ("de-en", "en-de")[side], source, patterns, neighbors)


def generate_cases(seed: int, count: int = CASE_COUNT) -> list[Case]:
    """Return `count` cases, evenly divided among the categories and the two directions."""
    random = Random(seed)
    categories = list(FRAMES)
    return [
        generate_case(categories[index // 2 % len(categories)], index % 2, random)
        for index in range(count)
    ]


@click.command()
@click.option("--model", type=click.Path(path_type=Path), help="[default: the bundled model]")
@click.option("--seed", default=REPORTED_SEED, show_default=True)
@click.option("--show-failures", is_flag=True)
def main(model: Path | None, seed: int, show_failures: bool) -> None:
    """Print the fraction of synthetic sentences whose protected spans are translated intact."""
    translator = spiral_keras.load(model)
    all_cases = generate_cases(seed)
    outcomes = defaultdict(list)
    for pair in ("de-en", "en-de"):
        cases = [case for case in all_cases if case.pair == pair]
        translations = translator.translate_all([case.source for case in cases], pair=pair)
        for case, translation in zip(cases, translations, strict=True):
            outcome = case.is_intact(translation.text), case.is_in_context(translation.text)
            for group in (case.category, pair, "all"):
                outcomes[group].append(outcome)
            if show_failures and not all(outcome):
                click.echo(
                    f"{'context' if outcome[0] else 'broken'}: {case.source} -> {translation}"
                )

    click.echo(f"{'Synthetic':10} {'cases':>5} {'intact':>7} {'in context':>11}")
    for group in (*FRAMES, "de-en", "en-de", "all"):
        intact, in_context = map(fmean, zip(*outcomes[group], strict=True))
        click.echo(f"{group:10} {len(outcomes[group]):5} {intact:7.1%} {in_context:11.1%}")


if __name__ == "__main__":
    main()
