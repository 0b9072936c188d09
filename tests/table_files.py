"""Builders of the file formats that the corpus and glossary tests read."""

import csv
import io
import zipfile

import openpyxl


def make_csv(rows, **dialect):
    output = io.StringIO()
    csv.writer(output, lineterminator="\n", **dialect).writerows(rows)
    return output.getvalue()


def make_tmx(units, doctype='<!DOCTYPE tmx SYSTEM "tmx11.dtd">', encoding=None):
    """Return a TMX document. Each unit maps languages to the XML content of their segments."""
    lines = []
    for unit in units:
        variants = [
            f'<tuv xml:lang="{language}"><seg>{segment}</seg></tuv>'
            for language, segment in unit.items()
        ]
        lines.append(f"<tu>{''.join(variants)}</tu>")
    body = "\n".join(lines)
    declaration = f' encoding="{encoding}"' if encoding else ""
    return f'<?xml version="1.0"{declaration}?>\n{doctype}<tmx><header/><body>{body}</body></tmx>\n'


def make_workbook(number_formats=None, **sheets):
    """Return an .xlsx file. `number_formats` maps cell coordinates, such as "B2", to formats."""
    workbook = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
        for coordinate, number_format in (number_formats or {}).items():
            sheet[coordinate].number_format = number_format
    output = io.BytesIO()
    workbook.save(output)
    return output.getvalue()


def make_zip(files):
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return output.getvalue()


def write_file(path, content):
    """Write bytes, or text as UTF-8 without newline translation, and return `path`."""
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path
