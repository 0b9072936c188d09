"""Test sets with several references per source sentence.

References have two layouts. *Per sentence*, each source has a list of its references. *As
streams*, the layout of sacreBLEU and `Corpus`, stream k holds the k-th reference of every source.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any

from spiral_keras.data.corpus import Corpus

# Per sentence: either its only reference or a list of its references.
References = Sequence[str | Sequence[str]]


def group_references(streams: Sequence[Sequence[str]]) -> list[list[str]]:
    """Convert equally long reference streams to one list of references per sentence.

    An empty string in a stream is a missing reference. A sentence without any gets `[""]`.
    """
    references = []
    for stream_entries in zip(*streams, strict=True):
        nonempty_entries = [text for text in stream_entries if text]
        references.append(nonempty_entries or [""])
    return references


def get_references(corpus: Corpus) -> list[list[str]]:
    """Return the list of references of each source sentence in `corpus`."""
    return group_references([corpus.targets, *corpus.more_references])


def to_reference_lists(references: References) -> list[Sequence[str]]:
    """Return a list of references for every sentence, wrapping single strings."""
    return [[entry] if isinstance(entry, str) else entry for entry in references]


def flatten_references(references: References) -> list[str]:
    """Return all references of all sentences in one list."""
    texts: list[str] = []
    for sentence_references in to_reference_lists(references):
        texts.extend(sentence_references)
    return texts


def to_reference_streams(references: References) -> list[Any]:
    """Convert per-sentence references to sacreBLEU's streams, with `None` for a missing one."""
    return list(zip_longest(*to_reference_lists(references)))


def merge_duplicate_sources(corpus: Corpus) -> Corpus:
    """Return a corpus with one row per distinct source, and all its targets as references."""
    references_by_source: dict[str, list[str]] = {}
    for source, references in zip(corpus.sources, get_references(corpus), strict=True):
        if source not in references_by_source:
            references_by_source[source] = references
            continue
        merged_references = references_by_source[source]
        merged_references += [text for text in references if text not in merged_references]

    streams = [list(stream) for stream in zip_longest(*references_by_source.values(), fillvalue="")]
    return replace(
        corpus, sources=list(references_by_source), targets=streams[0], more_references=streams[1:]
    )


def expand_references(corpus: Corpus) -> Corpus:
    """Return a corpus with one row per reference, repeating each source as needed."""
    sources: list[str] = []
    targets: list[str] = []
    for source, references in zip(corpus.sources, get_references(corpus), strict=True):
        sources.extend([source] * len(references))
        targets.extend(references)
    return replace(corpus, sources=sources, targets=targets, more_references=[])
