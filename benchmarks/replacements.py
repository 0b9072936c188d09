"""A synthetic test of `replace_words`: whether the new word and its neighbors come out right.

python -m benchmarks.replacements [--model DIR] [--seed N] [--show-failures]

The frames and the word lists are model-written. A case counts if the model's own translation is the
expected one for the old word, so the expected result for the new word is known exactly.
"""

import itertools
import time
from pathlib import Path
from random import Random
from statistics import fmean
from typing import NamedTuple

import click

import spiral_keras

CASES_PER_DIRECTION = 100
REPORTED_SEED = 2  # Seed 1 was used for development.
TIMING_RUNS = 3
# German noun, its gender, English noun, then a substitute for each with the German one's gender.
# "an" marks an English word that takes it.
_NOUNS = """
Auto n car|Wagen m an automobile|Karre f vehicle
Haus n house|Villa f an estate|Gebäude n residence
Hund m dog|Tier n an animal|Katze f hound
Buch n book|Roman m an atlas|Zeitschrift f volume
Apfel m an apple|Birne f pear|Ei n fruit
Tasche f bag|Koffer m an envelope|Paket n pouch
Fahrrad n bicycle|Motorrad n unicycle|Maschine f an e-bike
Brief m letter|Nachricht f an invoice|Schreiben n note
Tisch m table|Bank f an altar|Regal n desk
Uhr f watch|Wecker m an hourglass|Gerät n timepiece
Bild n picture|Zeichnung f an image|Film m photograph
Schlüssel m key|Karte f an opener|Werkzeug n token
Zimmer n room|Raum m an office|Wohnung f chamber
Geschenk n present|Überraschung f an heirloom|Preis m gift
Schirm m an umbrella|Mütze f parasol|Zelt n an SUV
"""
# In the German frames, a/b/c are the masculine, feminine and neuter forms.
FRAMES = (
    ("Ich habe einen/eine/ein {} gekauft.", "I bought {a} {}."),
    ("Wir brauchen einen/eine/ein neuen/neue/neues {}.", "We need a new {}."),
    ("Wo ist mein/meine/mein {}?", "Where is my {}?"),
    ("Der/Die/Das {} ist sehr alt.", "The {} is very old."),
    ("Tom hat einen/eine/ein {} gefunden.", "Tom found {a} {}."),
    ("Das ist ein/eine/ein {}.", "This is {a} {}."),
    ("Ich suche den/die/das {}.", "I'm looking for the {}."),
    ("Sie hat keinen/keine/kein {}.", "She doesn't have {a} {}."),
    ("Was machst du mit dem/der/dem {}?", "What are you doing with the {}?"),
    ("Er hat einen/eine/ein kleinen/kleine/kleines {}.", "He has a small {}."),
)


class Noun(NamedTuple):
    """A German noun with its gender, and an English noun with its indefinite article."""

    german: str
    gender: str
    english: str
    article: str

    @classmethod
    def parse(cls, entry: str) -> "Noun":
        german, gender, *english = entry.split()
        return cls(german, gender, english[-1], "an" if len(english) > 1 else "a")

    def fill(self, frame: tuple[str, str]) -> tuple[str, str]:
        """Return the German and the English sentence of `frame` with this noun."""
        index = "mfn".index(self.gender)
        words = [word.split("/")[index] if "/" in word else word for word in frame[0].split()]
        return " ".join(words).format(self.german), frame[1].format(self.english, a=self.article)


class Case(NamedTuple):
    """A source, the translation that the case presumes, a replacement, and its expected result."""

    source: str
    translation: str
    old: str
    new: str
    expected: str


def generate_cases(seed: int, target_side: int) -> list[Case]:
    """Return all cases into German (`target_side` 0) or English (1), in random order."""
    cases = []
    for line, frame in itertools.product(_NOUNS.strip().splitlines(), FRAMES):
        old, *substitutes = map(Noun.parse, line.split("|"))
        sentences = old.fill(frame)
        for new in substitutes:
            words = (old.english, new.english) if target_side else (old.german, new.german)
            expected = new.fill(frame)[target_side]
            cases.append(Case(sentences[1 - target_side], sentences[target_side], *words, expected))
    Random(seed).shuffle(cases)
    return cases


@click.command()
@click.option("--model", type=click.Path(path_type=Path), help="[default: the bundled model]")
@click.option("--seed", default=REPORTED_SEED, show_default=True)
@click.option("--show-failures", is_flag=True)
def main(model: Path | None, seed: int, show_failures: bool) -> None:
    """Print the fraction of exact results, and the CPU time relative to translating alone."""
    from spiral_keras.commands.replacements import WordReplacer

    bidirectional = spiral_keras.load(model)
    all_outcomes = []
    for target_side, pair in ((1, "de-en"), (0, "en-de")):
        translator = bidirectional.select_direction(pair)
        cases = generate_cases(seed, target_side)
        sources = list(dict.fromkeys(case.source for case in cases))
        translations = dict(zip(sources, translator.translate_all(sources), strict=True))
        cases = [case for case in cases if translations[case.source].text == case.translation]
        cases = cases[:CASES_PER_DIRECTION]

        outcomes = []
        for case in cases:
            actual = translator.replace_words(translations[case.source], {case.old: case.new}).text
            outcomes.append(actual == case.expected)
            if show_failures and not outcomes[-1]:
                click.echo(f"{case.translation} -> {actual} (expected: {case.expected})")
        all_outcomes += outcomes

        ratios = []
        for _ in range(TIMING_RUNS):
            start_time = time.process_time()
            results = translator.translate_all([case.source for case in cases])
            translation_seconds = time.process_time() - start_time
            options = {case.old: f"{case.old}={case.new}" for case in cases}
            WordReplacer(list(options.values())).replace_words(translator, results)
            ratios.append((time.process_time() - start_time) / translation_seconds)
        click.echo(
            f"{pair}: {fmean(outcomes):.1%} of {len(outcomes)} exact; translating and replacing "
            f"takes {sorted(ratios)[TIMING_RUNS // 2]:.2f} times the CPU time of translating"
        )
    click.echo(f"Synthetic, all: {fmean(all_outcomes):.1%} of {len(all_outcomes)} exact")


if __name__ == "__main__":
    main()
