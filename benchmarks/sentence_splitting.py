"""Measure the effect of sentence splitting on BLEU, for lines of one sentence and of several.

python -m benchmarks.sentence_splitting --data corpus/valid
"""

from pathlib import Path

import click

import spiral_keras
from benchmarks.scoring import translate_lines
from spiral_keras.data.corpus import read_corpus


def join_sentences(sentences: list[str], sentences_per_line: int) -> list[str]:
    """Concatenate each run of `sentences_per_line` sentences into one line."""
    starts = range(0, len(sentences), sentences_per_line)
    return [" ".join(sentences[start : start + sentences_per_line]) for start in starts]


def print_bleu(label: str, translations: list[str], references: list[str]) -> None:
    """Print one row of the result table."""
    click.echo(f"{label:<34}{spiral_keras.score(translations, references).bleu:5.1f} BLEU")


@click.command(help=__doc__)
@click.option("--data", required=True, help="Held-out pairs of single sentences.")
@click.option("--model", type=click.Path(path_type=Path), help="[default: bundled]")
@click.option("--limit", type=click.IntRange(1), default=400, show_default=True, help="Sentences.")
@click.option("--per-line", type=click.IntRange(1), default=4, show_default=True)
def main(data: str, model: Path | None, limit: int, per_line: int) -> None:
    spiral_keras.configure_backend("decoding")
    try:
        translator = spiral_keras.load(model)
        pair = ",".join(translator.config.languages)
        corpus = read_corpus(data, pair=pair, split="valid", limit=limit)
    except spiral_keras.UserError as error:
        raise click.ClickException(str(error)) from None
    lines = join_sentences(corpus.sources, per_line)
    references = join_sentences(corpus.targets, per_line)

    def translate_texts(texts: list[str], split: bool) -> list[str]:
        translator.config.paragraphs = not split
        return translate_lines(translator, texts)

    sentence_translations = translate_texts(corpus.sources, split=False)
    print_bleu("1 per line, unsplit", sentence_translations, corpus.targets)
    print_bleu("1 per line, split", translate_texts(corpus.sources, split=True), corpus.targets)
    print_bleu(f"{per_line} per line, unsplit", translate_texts(lines, split=False), references)
    print_bleu(f"{per_line} per line, split", translate_texts(lines, split=True), references)
    presplit_translations = join_sentences(sentence_translations, per_line)
    print_bleu(f"{per_line} per line, true boundaries", presplit_translations, references)


if __name__ == "__main__":
    main()
