"""Excel cells are read as the text that Excel displays."""

from datetime import date, datetime, time, timedelta

import pytest
from table_files import make_csv, make_workbook, write_file

from spiral_keras.data.corpus import read_corpus
from spiral_keras.data.number_formats import UnsupportedFormatError, format_cell_value
from spiral_keras.errors import UserError

ROWS = [("de", "en"), ("Der Ofen ist heiß.", "The oven is hot."), ("Es schneit.", "It is snowing.")]


@pytest.fixture
def read_sheet(tmp_path):
    def write_and_read(rows, number_formats=None):
        content = make_workbook(number_formats, pairs=rows)
        return read_corpus(write_file(tmp_path / "pairs.xlsx", content))

    return write_and_read


def test_exactly_one_sheet_must_contain_a_table(tmp_path):
    rows = [("Nr", "Deutsch", "English"), (), (1, *ROWS[1]), (2, *ROWS[2]), (9, "null", 0)]
    path = write_file(tmp_path / "a.xlsx", make_workbook(notes=[["Mine"]], words=rows))
    corpus = read_corpus(path)
    assert corpus.sources == ["Der Ofen ist heiß.", "Es schneit.", "null"]
    assert corpus.targets == ["The oven is hot.", "It is snowing.", "0"]
    assert corpus.dropped == {}
    with pytest.raises(UserError, match="sheets one, two"):
        read_corpus(write_file(path, make_workbook(one=rows, two=rows)))


def test_a_workbook_with_one_column_is_rejected(read_sheet):
    with pytest.raises(UserError, match="no visible sheet with at least two columns"):
        read_sheet([row[:1] for row in ROWS])


def test_escaped_control_characters_are_decoded(read_sheet):
    corpus = read_sheet([*ROWS, ("Halt!_x000D_\nWer da?", "Stop!_x000B_Who is_x0009_it?_x000d_")])
    assert (corpus.sources[-1], corpus.targets[-1]) == ("Halt! Wer da?", "Stop! Who is it?")


@pytest.mark.parametrize("error", ["#N/A", "#REF!", "#DIV/0!", "#NAME?", "#WERT!"])
def test_rows_with_error_values_are_dropped_and_counted(read_sheet, tmp_path, error):
    rows = [*ROWS, ("Es regnet.", error), (error, "It hails."), ("#Wetter!", "#weather!")]
    exported = read_corpus(write_file(tmp_path / "pairs.csv", make_csv(rows)))
    for corpus in (read_sheet(rows), exported):
        assert corpus.targets == ["The oven is hot.", "It is snowing.", "#weather!"]
        assert corpus.dropped == {"with a spreadsheet error such as #N/A (see line 4)": 2}


def test_an_error_value_in_another_column_keeps_the_pair(read_sheet):
    rows = [("de", "en", "en", "score"), ("Sofa", "sofa", "couch", 1), ("Zug", "train", "#N/A", 2)]
    corpus = read_sheet([*rows, ("Auto", "car", "automobile", "#DIV/0!")])
    assert corpus.targets == ["sofa", "train", "car"]
    assert corpus.more_references == [["couch", "", "automobile"]]


def test_cells_are_read_with_their_number_formats(read_sheet):
    rows = [*ROWS, ("ein Viertel", 0.25), ("Neujahr", date(2031, 1, 1)), ("Es taut.", "It thaws.")]
    corpus = read_sheet(rows, {"B4": "0%", "B5": "mmmm d"})
    assert corpus.targets[2:4] == ["25%", "January 1"]


def test_a_row_with_an_unsupported_number_format_is_dropped_and_counted(read_sheet):
    corpus = read_sheet([*ROWS, ("ein Viertel", 0.25)], {"B4": "# ?/?"})
    assert len(corpus) == 2
    reason = "with an unsupported number format (see line 4; save the sheet as CSV)"
    assert corpus.dropped == {reason: 1}


@pytest.mark.parametrize(
    ("value", "number_format", "expected"),
    [
        (0.07, "0%", "7%"),
        (0.125, "0%", "13%"),
        (0.1234, "0.0\\ %", "12.3 %"),
        (7, '0"%"', "7%"),
        (0.1 + 0.2, "General", "0.3"),
        (1200.0, "General", "1200"),
        (-3, "@", "-3"),
        (True, "General", "TRUE"),
        (1067, "00000", "01067"),
        (2.5, "0.00", "2.50"),
        (2.5, "0.0##", "2.5"),
        (1234567.891, "#,##0.00", "1,234,567.89"),
        (9.5, '"$"#,##0.00_);[Red]\\("$"#,##0.00\\)', "$9.50"),
        (-9.5, '"$"#,##0.00_);[Red]\\("$"#,##0.00\\)', "($9.50)"),
        (-9.5, "0.00\\ [$€-407]", "-9.50 €"),
        (0, '0;-0;"none"', "none"),
        (12, 'General" kg"', "12 kg"),
        (12345, "0.00E+00", "1.23E+04"),
        (datetime(2031, 3, 9), "mm-dd-yy", "2031-03-09"),
        (datetime(2031, 3, 9), "dd\\.mm\\.yyyy;@", "09.03.2031"),
        (datetime(2031, 3, 9), "[$-409]dddd, mmm d", "Sunday, Mar 9"),
        (datetime(2031, 3, 9, 7, 5), "d/m/yy hh:mm", "9/3/31 07:05"),
        (time(14, 5), "h:mm AM/PM", "2:05 PM"),
        (time(0, 5, 9), "mm:ss", "05:09"),
    ],
)
def test_supported_number_formats(value, number_format, expected):
    assert format_cell_value(value, number_format) == expected


@pytest.mark.parametrize(
    ("value", "number_format"),
    [
        (0.5, "# ?/?"),
        (5551234, "000-0000"),
        (12000, '#,##0,"k"'),
        (5, "[>3]0.0;0"),
        (timedelta(hours=30), "[h]:mm"),
        (datetime(2031, 3, 9), "[$-407]d. mmmm"),
    ],
)
def test_unsupported_number_formats_are_not_approximated(value, number_format):
    with pytest.raises(UnsupportedFormatError):
        format_cell_value(value, number_format)
