"""Reads IWSLT archives of TED talks, preprocessed and split as by fairseq's prepare-iwslt14.sh."""

import hashlib
import io
import json
import re
from collections.abc import Iterable
from pathlib import Path

from spiral_keras.data.columns import select_columns
from spiral_keras.data.downloads import get_cache_directory, iterate_tar_members
from spiral_keras.data.options import Pair, ProgressCallback, ReaderResult, ReadOptions
from spiral_keras.data.text_files import read_lines
from spiral_keras.errors import UserError
from spiral_keras.files import write_atomically

MAX_WORD_COUNT = 175
MAX_LENGTH_RATIO = 1.5
VALIDATION_INTERVAL = 23  # IWSLT'14 holds out every 23rd training pair.
IWSLT14_TEST_PARTS = ("TED.dev2010", "TEDX.dev2012", "TED.tst2010", "TED.tst2011", "TED.tst2012")

_MEMBER_NAME = re.compile(r"(train\.tags|IWSLT\d\d\.TEDX?\.\w+)\.(\w+)-(\w+)\.(\w+)(\.xml)?")
_TEXT_TAG = re.compile("</?(title|description)>")  # Titles and descriptions count as sentences.
_METADATA_TAG = re.compile(r"</?(url|talkid|keywords|speaker|reviewer|translator|doc)\b")
_SEGMENT = re.compile(r"<seg id=[^>]*>(.*?)(</seg>|$)")


def is_ted_archive(path: Path) -> bool:
    """Return whether `path` has the extension of a gzipped tar archive."""
    return path.name.lower().endswith((".tgz", ".tar.gz"))


def extract_segments(lines: Iterable[str]) -> list[str]:
    """Return the sentences in the `lines` of an IWSLT or WMT test file, which is not valid XML."""
    return [match[1].strip() for match in map(_SEGMENT.search, lines) if match]


def read_ted_archive(archive: Path, options: ReadOptions) -> ReaderResult:
    """Read `options.split` of `archive`. Tokenization is slow, so all splits are cached.

    Raises:
        UserError: If the archive is damaged, has another layout or lacks a requested language.
    """
    digest = hashlib.sha256(archive.read_bytes()).hexdigest()
    cache_path = get_cache_directory("ted") / f"{digest[:16]}.json"
    if not cache_path.exists():
        with write_atomically(cache_path) as temporary_path:
            temporary_path.write_text(json.dumps(_prepare_splits(archive, options.progress)))
    prepared = json.loads(cache_path.read_text())
    languages, (source, target) = select_columns(archive, prepared["languages"], [0, 1], options)
    if options.split == "train":
        options.dropped.update(prepared["dropped"])
    return languages, ((pair[source], pair[target]) for pair in prepared[options.split])


def _prepare_splits(archive: Path, progress: ProgressCallback) -> dict[str, object]:
    """Tokenize with the Moses rules, lowercase, filter by length and split."""
    from sacremoses import MosesTokenizer

    languages, parts = _read_parts(archive)
    source_tokenizer, target_tokenizer = (MosesTokenizer(language) for language in languages)

    def tokenize_part(part: str) -> list[Pair]:
        sources, targets = (parts.get((part, language), []) for language in languages)
        if not sources or len(sources) != len(targets):
            raise UserError(
                f"{archive}: {part} has {len(sources):,} {languages[0]} sentences and "
                f"{len(targets):,} {languages[1]} sentences; the counts must be equal and positive"
            )
        pairs = []
        for source, target in zip(sources, targets, strict=True):
            source = " ".join(source_tokenizer.tokenize(source)).lower()
            target = " ".join(target_tokenizer.tokenize(target)).lower()
            pairs.append((source, target))
            if len(pairs) % 1000 == 0:
                progress(f"Tokenizing {part}", len(pairs), len(sources))
        return pairs

    unfiltered = tokenize_part("train.tags")
    train = [pair for pair in unfiltered if _has_valid_lengths(pair)]
    reason = f"empty, over {MAX_WORD_COUNT} words or with a length ratio over {MAX_LENGTH_RATIO}"
    dropped = {reason: len(unfiltered) - len(train)}

    if any(part.startswith("IWSLT16") for part, _ in parts):
        valid = tokenize_part("IWSLT16.TED.tst2013")
        test = tokenize_part("IWSLT16.TED.tst2014")
    else:
        validation_rows = slice(VALIDATION_INTERVAL - 1, None, VALIDATION_INTERVAL)
        valid = train[validation_rows]
        del train[validation_rows]
        test = []
        for name in IWSLT14_TEST_PARTS:
            if (f"IWSLT14.{name}", languages[0]) in parts:
                test += tokenize_part(f"IWSLT14.{name}")
    splits = {"train": train, "valid": valid, "test": test}
    return {"languages": languages, "dropped": dropped, **splits}


def _read_parts(archive: Path) -> tuple[list[str], dict[tuple[str, str], list[str]]]:
    """Return the two languages, and the sentences by part (such as "train.tags") and language."""
    parts = {}
    languages: list[str] = []
    for name, content in iterate_tar_members(archive, _MEMBER_NAME.fullmatch):
        part, *languages, language, xml_extension = _MEMBER_NAME.findall(name)[0]
        stream = io.BytesIO(content)
        stream.name = f"{name} in {archive}"
        lines = read_lines(stream)
        if xml_extension:
            sentences = [segment.replace("’", "'") for segment in extract_segments(lines)]
        else:
            sentences = [_TEXT_TAG.sub("", line) for line in lines if not _METADATA_TAG.match(line)]
        parts[part, language] = sentences
    if not languages:
        raise UserError(f"{archive} is not an IWSLT archive with train.tags files; unpack it first")
    return languages, parts


def _has_valid_lengths(pair: Pair) -> bool:
    shorter, longer = sorted(len(sentence.split()) for sentence in pair)
    return shorter > 0 and longer <= min(MAX_WORD_COUNT, MAX_LENGTH_RATIO * shorter)
