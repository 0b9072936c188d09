"""Reads JSON and TMX files, whose records label each text with a key or a language."""

import codecs
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

from spiral_keras.data.columns import find_text_columns, select_columns
from spiral_keras.data.options import DEFAULT_LANGUAGES, SAMPLE_ROW_COUNT, ReaderResult, ReadOptions
from spiral_keras.data.text_files import open_binary, read_raw_lines
from spiral_keras.errors import UserError
from spiral_keras.text.languages import get_language_code
from spiral_keras.text.normalization import normalize_text

type Record = list[tuple[str, str]]  # (label, text) pairs. A label repeats for each reference.

MAX_JSON_LINE_LENGTH = 2**31 - 2  # A JSON array is often a single line.
_XML_LANGUAGE_ATTRIBUTE = "{http://www.w3.org/XML/1998/namespace}lang"
# These TMX elements contain the original document's markup instead of text.
_TMX_MARKUP_ELEMENTS = ("{*}bpt", "{*}ept", "{*}it", "{*}ph", "{*}ut")
_LINE_BREAK_MARKUP = re.compile(r"(?i)(^(x-)?|</?(\w+:)?|\\)(lb|pb|br|p|li|n|par|line|tab)\b")


def read_json(path: Path, options: ReadOptions) -> ReaderResult:
    """Read the objects in the file at `path`: one per line, or all in one array.

    Raises:
        UserError: If the file is malformed or its keys cannot be identified.
    """
    return _read_records(path, _iterate_json_records(path, options.encoding), options)


def read_tmx(path: Path, options: ReadOptions) -> ReaderResult:
    """Read the TMX file at `path` in its declared encoding, unless `options` has another one.

    Raises:
        UserError: If the file is malformed, uses custom entities, or has ambiguous languages.
    """
    return _read_records(path, _iterate_tmx_records(path, options.encoding), options)


def _read_records(path: Path, records: Iterator[Record], options: ReadOptions) -> ReaderResult:
    """Select two labels from the first records, and stream their texts from every record."""
    sample = list(islice(records, SAMPLE_ROW_COUNT))
    normalize_label = _make_label_normalizer(sample, options)

    def get_texts(record: Record, keys: list[str]) -> list[str]:
        texts = [normalize_text(text) for label, text in record if normalize_label(label) in keys]
        return texts or [""]

    # Treat the records as a table in which a key has one column for each of its repetitions.
    key_counts: Counter[str] = Counter()
    for record in sorted(sample, key=len, reverse=True):
        key_counts |= Counter(normalize_label(label) for label, _ in record)
    keys = list(key_counts.elements())
    if not keys:
        return options.languages or DEFAULT_LANGUAGES, iter(())
    columns = [[get_texts(record, [key])[0] for record in sample] for key in keys]

    languages, indices = select_columns(path, keys, find_text_columns(columns, options), options)
    source_key, *target_keys = (keys[index] for index in indices)
    pairs = (
        [get_texts(record, [source_key])[0], *get_texts(record, target_keys)]
        for record in chain(sample, records)
    )
    return languages, pairs


def _make_label_normalizer(sample: list[Record], options: ReadOptions) -> Callable[[str], str]:
    """Return a function that maps equivalent labels, such as "en" and "en-US", to one key.

    Varieties of a language stay distinct if one record has several or if `options` names one.
    """
    requested = options.columns or options.languages or ()
    distinct_languages = {get_language_code(name) for name in requested if "-" in name}
    for labels in {frozenset(label for label, _ in record) for record in sample}:
        counts = Counter(map(get_language_code, labels))
        distinct_languages.update(code for code, count in counts.items() if count > 1)

    @cache
    def normalize_label(label: str) -> str:
        code = get_language_code(label)
        return code if code and code not in distinct_languages else label.casefold()

    return normalize_label


def _iterate_json_records(path: Path, encoding: str) -> Iterator[Record]:
    decoder = json.JSONDecoder(strict=False, parse_int=str, parse_float=str)
    lines = read_raw_lines(path, encoding, max_length=MAX_JSON_LINE_LENGTH)
    for line_number, line in enumerate(lines, 1):
        line = line.lstrip("\ufeff").lstrip()
        if not line:
            continue
        is_array = line.startswith("[")
        try:
            items = decoder.decode(line + "".join(lines)) if is_array else [decoder.decode(line)]
            yield from map(_convert_json_object, items)
        except (ValueError, RecursionError) as error:
            if is_array and isinstance(error, json.JSONDecodeError):
                line_number += error.lineno - 1
            raise UserError(
                f"{path}, line {line_number}: not a JSON object such as "
                '{"de": "Hallo", "en": "Hi"}; write one on each line, or all in one array'
            ) from None


def _convert_json_object(item: object) -> Record:
    if not isinstance(item, dict):
        raise ValueError(f"expected an object, got {type(item).__name__}")
    fields = item["translation"] if isinstance(item.get("translation"), dict) else item
    record: Record = []
    for label, value in fields.items():
        values = value if isinstance(value, list) else [value]
        record.extend((label, text) for text in values if isinstance(text, str))
    return record


def _iterate_tmx_records(path: Path, encoding: str) -> Iterator[Record]:
    from lxml import etree  # The standard library's parser lacks multi-byte encodings.

    is_overridden = encoding != "utf-8"
    with open_binary(path) as stream:
        try:
            units = etree.iterparse(
                codecs.EncodedFile(stream, "utf-8", encoding) if is_overridden else stream,
                tag="{*}tu",
                encoding="utf-8" if is_overridden else None,
                resolve_entities=False,
                remove_comments=True,
                remove_pis=True,
            )
            for _, unit in units:
                for entity in unit.iter(etree.Entity):
                    raise UserError(
                        f"{path}, line {unit.sourceline}: custom XML entities are not supported; "
                        f"replace {entity.text} with its text"
                    )
                yield _convert_translation_unit(unit)
                unit.clear()
        except LookupError:
            raise UserError(f"--encoding {encoding} is unknown; try cp1252 or utf-16") from None
        except UnicodeError as error:
            raise UserError(f"{path} is not {encoding} text ({error}); check --encoding") from None
        except etree.XMLSyntaxError as error:
            message = f"{path} is not valid XML ({normalize_text(error.msg)})"
            if re.search("encoding|UTF-8", error.msg, re.IGNORECASE):
                message += "; give its actual encoding, such as --encoding cp1252 or cp932"
            raise UserError(message) from None


def _convert_translation_unit(unit: Any) -> Record:
    record = []
    for variant in unit.findall("{*}tuv"):
        language = variant.get(_XML_LANGUAGE_ATTRIBUTE) or variant.get("lang", "")
        for segment in variant.findall("{*}seg"):
            record.append((language, _extract_segment_text(segment)))
    return record


def _extract_segment_text(segment: Any) -> str:
    """Return the text of a <seg> element without inline markup. A line break becomes a space."""
    for element in list(segment.iter(*_TMX_MARKUP_ELEMENTS)):
        is_line_break = _LINE_BREAK_MARKUP.search(f"{element.get('type')} {element.text}")
        element.text = " " if is_line_break else ""
        del element[:]
    return "".join(segment.itertext())
