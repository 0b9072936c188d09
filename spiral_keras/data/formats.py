"""Selects the reader for a file by its extension."""

from pathlib import Path

from spiral_keras.data.delimited_text import read_delimited_text
from spiral_keras.data.options import ReaderResult, ReadOptions
from spiral_keras.data.records import read_json, read_tmx
from spiral_keras.data.tatoeba import is_tatoeba_text, read_tatoeba_text, read_tatoeba_zip
from spiral_keras.data.ted import is_ted_archive, read_ted_archive
from spiral_keras.data.workbooks import read_workbook
from spiral_keras.errors import UserError

READERS = {
    ".csv": read_delimited_text,
    ".tsv": read_delimited_text,
    ".tab": read_delimited_text,
    ".txt": read_delimited_text,
    ".xlsx": read_workbook,
    ".json": read_json,
    ".jsonl": read_json,
    ".ndjson": read_json,
    ".tmx": read_tmx,
    ".zip": read_tatoeba_zip,
    ".tgz": read_ted_archive,
}
# Formats that hold translations but have no reader: their extensions, and what to convert them to.
UNSUPPORTED_FORMATS = {
    "a gettext catalog": ((".po", ".pot", ".mo"), "CSV or TMX"),
    "an XLIFF file": ((".xlf", ".xliff", ".sdlxliff", ".mqxliff", ".mxliff"), "CSV or TMX"),
    "a termbase": ((".tbx", ".sdltb"), "CSV"),
    "a spreadsheet": ((".xls", ".xlsb", ".xlsm", ".ods", ".numbers"), "CSV or .xlsx"),
    "a columnar data file": ((".parquet", ".arrow"), "CSV or JSON Lines"),
    "a document": ((".doc", ".docx", ".odt", ".pdf", ".rtf"), "CSV"),
}


def read_file(path: Path, options: ReadOptions) -> ReaderResult:
    """Read one file of sentence pairs or terms.

    Args:
        path: The file. Its extension, ignoring a final ".gz", selects the reader.
        options: How to read it.

    Returns:
        The two languages and a stream of pairs.

    Raises:
        UserError: If the format is unsupported or the reader rejects the file.
    """
    if is_ted_archive(path):
        return read_ted_archive(path, options)
    extension = Path(path.name.lower().removesuffix(".gz")).suffix
    if extension == ".txt" and not options.columns and is_tatoeba_text(path, options.encoding):
        return read_tatoeba_text(path, path.name, options)
    if extension not in READERS:
        raise UserError(_describe_unsupported_format(path, extension, options))
    return READERS[extension](path, options)


def _describe_unsupported_format(path: Path, extension: str, options: ReadOptions) -> str:
    for description, (extensions, alternatives) in UNSUPPORTED_FORMATS.items():
        if extension in extensions:
            return (
                f"{path} is {description} ({extension}), which is not supported; convert it to "
                f"{alternatives}"
            )
    if options.is_glossary:
        advice = "save the glossary as a CSV file with a source and a target column"
    else:
        advice = "for aligned files such as train.de and train.en give --data train --pair de-en"
    return f"{path} does not have a supported extension ({', '.join(READERS)}); {advice}"
