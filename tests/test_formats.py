"""Corpus file formats: tables, JSON, TMX and Tatoeba files."""

import csv
import gzip
import json
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from table_files import make_csv, make_tmx, make_zip, write_file

from spiral_keras.data import text_files
from spiral_keras.data.corpus import read_corpus
from spiral_keras.errors import UserError
from spiral_keras.text.normalization import normalize_text

PAIRS = [
    ("Ja, die Tür ist zu.", "Yes, the door is shut."),
    ('"Komm; sagte sie.', '"Come; she said.'),
    ('Er rief "Halt" und ging.', 'He called "stop" and left.'),
    ("Größe 5", 'Size 5"'),
]


RECORDS = [{"en": english, "de": german} for german, english in PAIRS]
FILES = {
    "header.csv": make_csv([("de", "en"), *PAIRS]),
    "bare.csv": make_csv(PAIRS),
    "title.csv": make_csv(
        [("My sentences", "", ""), (), ("EN", "De", ""), *(pair[::-1] for pair in PAIRS)]
    ),
    "excel.csv": "sep=;\n" + make_csv([("Deutsch", "Englisch"), *PAIRS, ("", "")], delimiter=";"),
    "wide.csv": make_csv([("id", "German", "English", ""), *((1, *pair, "x") for pair in PAIRS)]),
    "generic.csv": make_csv(
        [("target", "source"), *(pair[::-1] for pair in PAIRS)], quoting=csv.QUOTE_ALL
    ),
    "roles.csv": make_csv([("Translation", "Original"), *(pair[::-1] for pair in PAIRS)]),
    "quoted.tsv": make_csv([("deu", "eng"), *PAIRS], delimiter="\t"),
    "typed.tsv": "".join(f"{german}\t{english}\n" for german, english in PAIRS),
    "deu.txt": "".join(f"{en}\t{de}\tCC-BY 2.0 Attribution: tatoeba.org\n" for de, en in PAIRS),
    "nested.jsonl": "".join(
        json.dumps({"id": 1, "translation": record}) + "\n" for record in RECORDS
    ),
    "flat.jsonl": "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS),
    "array.json": json.dumps(RECORDS, indent=1, ensure_ascii=False),
    "export.tsv": "".join(
        f"{number}\t{de}\t{number + 50}\t{en}\n" for number, (de, en) in enumerate(PAIRS)
    ),
    "phrases.csv": make_csv([("English sentence", "text_de"), *(pair[::-1] for pair in PAIRS)]),
    "credit.csv": make_csv(
        [("source", "text", "translation"), *(("web", *pair) for pair in PAIRS)]
    ),
    "memory.tmx": make_tmx(RECORDS),
    "old.tmx": make_tmx(RECORDS).replace('xml:lang="de"', 'lang="DE-AT"'),
}
VARIANTS = {
    "as written": lambda content: content,
    "BOM": lambda content: "\ufeff" + content,
    "CRLF": lambda content: content.replace("\n", "\r\n"),
    "CR": lambda content: content.replace("\n", "\r"),
    "no final newline": lambda content: content.rstrip("\n"),
    "empty rows": lambda content: content.replace("\n", "\n\n"),
    "decomposed": lambda content: unicodedata.normalize("NFD", content),
    "no-break space": lambda content: content.replace(" ist ", "\u00a0ist\u00a0"),
    "line separator": lambda content: content.replace(" ist ", "\u2028ist "),
}


@pytest.fixture
def read_content(tmp_path):
    def write_and_read(name, content, **options):
        return read_corpus(write_file(tmp_path / name, content), **options)

    return write_and_read


def get_pairs(corpus):
    return list(zip(corpus.sources, corpus.targets, strict=True))


@pytest.mark.parametrize("name", FILES)
def test_every_format_is_independent_of_encoding_and_line_endings(read_content, name):
    dropped = {"above the table": 1} if name in ("title.csv", "excel.csv") else {}
    contents = {variant: transform(FILES[name]) for variant, transform in VARIANTS.items()}
    for variant, content in {**contents, "UTF-16": FILES[name].encode("utf-16")}.items():
        corpus = read_content(name, content)
        actual = get_pairs(corpus), corpus.languages, corpus.dropped, corpus.more_references
        assert actual == (PAIRS, ("de", "en"), dropped, []), variant
    assert (
        get_pairs(read_content(f"{name}.gz", gzip.compress(FILES[name].encode()), limit=2))
        == PAIRS[:2]
    )


@pytest.mark.parametrize("name", ["header.csv", "deu.txt", "flat.jsonl", "memory.tmx"])
def test_a_legacy_encoding_requires_the_encoding_option(read_content, name):
    content = FILES[name].encode("cp1252")
    with pytest.raises(UserError, match=r"line \d.*--encoding"):
        read_content(name, content)
    assert get_pairs(read_content(name, content, encoding="cp1252")) == PAIRS


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(*[st.text('ab ,;"\n')] * 2), max_size=5), st.sampled_from(",;\t"))
def test_every_csv_row_is_read_or_counted_as_dropped(tmp_path_factory, rows, delimiter):
    rows = [*PAIRS, *rows]
    path = tmp_path_factory.getbasetemp() / "property.csv"
    path.write_text(make_csv([("de", "en"), *rows], delimiter=delimiter))
    corpus = read_corpus(path, columns="de,en")
    non_empty_rows = [
        tuple(map(normalize_text, row)) for row in rows if any(map(normalize_text, row))
    ]
    if any("stray quote" in reason for reason in corpus.dropped):
        assert set(get_pairs(corpus)) < set(non_empty_rows)
    else:
        assert get_pairs(corpus) == list(filter(all, non_empty_rows))
        assert len(corpus) + sum(corpus.dropped.values()) == len(non_empty_rows)


@pytest.mark.parametrize("delimiter", ["\t", ",", ", "])
def test_stray_quotes_are_reported_with_their_line(read_content, delimiter):
    content = 'Null,Zero\nNichts,None\n"Eins,One\nZwei,Two\nDrei",Three\n'.replace(",", delimiter)
    corpus = read_content("a.csv", content, columns="1,2")
    assert corpus.targets == ["Zero", "None"]
    assert corpus.dropped == {"joined by a stray quote in line 3": 3}
    with pytest.raises(UserError, match="line 3: the quotes are unbalanced"):
        read_content("a.csv", content.replace('Drei"', "Drei"))


def test_a_multi_line_cell_is_not_a_stray_quote(read_content):
    corpus = read_content(
        "a.csv", make_csv([("de", "en"), ("Jo,\nkomm", "Jo,\ncome"), ("Ja, du\nda", "You")])
    )
    assert get_pairs(corpus) == [("Jo, komm", "Jo, come"), ("Ja, du da", "You")]


def test_a_tab_in_a_sentence_is_kept_if_quoted_and_reported_if_not(read_content):
    corpus = read_content("a.tsv", 'de\ten\n"a\tb"\t"A\nB"\nc\td\tC D\ne\tE\n')
    assert get_pairs(corpus) == [("a b", "A B"), ("e", "E")]
    assert corpus.dropped == {"with over 2 cells (a stray separator? see line 4)": 1}


@pytest.mark.parametrize(
    "rows",
    [
        [("Ja", "Yes"), ("Nein", "No")],
        [("so", "so"), ("Hut", "hat")],
        [("Deutsch", "German"), ("Hut", "hat")],
        [("Ich lerne Englisch", "I learn English"), ("Hut", "hat")],
        [("Hut", "hat"), ("es", "it"), ("er", "he"), ("ist", "is")],
    ],
)
def test_words_are_not_mistaken_for_a_header(read_content, rows):
    corpus = read_content("a.tsv", make_csv(rows, delimiter="\t"))
    assert (get_pairs(corpus), corpus.languages, corpus.dropped) == (rows, ("de", "en"), {})


def test_every_dropped_row_is_counted(read_content):
    content = "Saved,today\nen,de,note\ncat,Katze,\nen,de,note\n,,to do\ndog,Hund,\n"
    corpus = read_content("a.csv", content)
    assert corpus.sources == ["Katze", "Hund"]
    reasons = ["above the table", "repeating the header", "with an empty side"]
    assert corpus.dropped == dict.fromkeys(reasons, 1)


@pytest.mark.parametrize(
    ("header", "key_template"),
    [
        (("id", "Satz", "English"), "{}"),
        (("ID", "Satz", "English"), "doc-{}"),
        (("no", "Satz", "English"), "yes"),
        (("source", "text", "translation"), "site {}"),
        (("source", "text", "target"), "site {}"),
        (("Nr", "links", "rechts"), "{}"),
    ],
)
def test_ambiguous_columns_are_listed_and_can_be_selected(read_content, header, key_template):
    rows = [(key_template.format(number), *pair) for number, pair in enumerate(PAIRS)]
    records = json.dumps([dict(zip(header, row, strict=True)) for row in rows])
    for name, content in {"a.csv": make_csv([header, *rows]), "a.json": records}.items():
        with pytest.raises(UserError, match=f"(?i)1 '{header[0]}'.*2 '{header[1]}'.*--columns"):
            read_content(name, content)
        for columns in (",".join(header[1:]), "2,3"):
            assert get_pairs(read_content(name, content, columns=columns, pair="de-en")) == PAIRS


def test_an_id_column_with_text_is_indonesian(read_content):
    assert read_content("a.csv", "id,en\nkucing,cat\n").languages == ("id", "en")


@pytest.mark.parametrize("header", ["English,Satz", "en,Satz", "English words,German words"])
def test_a_partially_recognized_header_is_not_read_as_a_pair(read_content, header):
    content = f"{header}\ncat,Katze\n"
    with pytest.raises(UserError, match="among the columns"):
        read_content("a.csv", content, pair="de-en")
    corpus = read_content("a.csv", content, pair="de-en", columns="2,1")
    assert (get_pairs(corpus), corpus.dropped) == ([("Katze", "cat")], {"taken for a header": 1})


@pytest.mark.parametrize(
    ("columns", "pair"), [("English,German", "de-en"), ("1,2", "de-en"), ("2,1", "fr-en")]
)
def test_languages_that_contradict_the_header_are_rejected(read_content, columns, pair):
    with pytest.raises(UserError, match="contradicts the column header"):
        read_content("a.csv", "English,German\ncat,Katze\n", columns=columns, pair=pair)


def test_column_numbers_can_reverse_a_table_without_a_header(read_content):
    corpus = read_content("a.csv", make_csv(pair[::-1] for pair in PAIRS), columns="2,1")
    assert (get_pairs(corpus), corpus.languages) == (PAIRS, ("de", "en"))


@pytest.mark.parametrize("name", ["a.txt", "a.csv"])
def test_prose_is_not_split_at_its_commas(read_content, name):
    content = "Wenn es schneit, bleibe ich.\nSie lacht, er nicht.\n"
    with pytest.raises(UserError, match=r"does not look like two columns.*--columns 1,2"):
        read_content(name, content)
    assert read_content(name, content, columns="1,2").targets == ["bleibe ich.", "er nicht."]


def test_the_file_name_of_a_tatoeba_export_gives_its_languages(read_content):
    name, content = "Sentence pairs in English-German - 2025-01-02.tsv", "7\tRun!\t9\tLauf!\n"
    assert get_pairs(read_content(name, content)) == [("Lauf!", "Run!")]
    assert read_content(name.replace("German", "Polish"), content).languages == ("en", "pl")


REFERENCES = [("Sofa", "sofa", "couch"), ("", "lost", "gone"), ("Auto", "car", "")]
REFERENCE_RECORDS = [{"de": de, "en": list(filter(None, english))} for de, *english in REFERENCES]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", make_csv([("de", "en", "en"), *REFERENCES])),
        ("a.csv", make_csv([("German", "English 1", "English 2"), *REFERENCES])),
        ("a.csv", make_csv([("source", "ref_1", "ref_2"), *REFERENCES])),
        ("a.json", json.dumps(REFERENCE_RECORDS)),
        (
            "a.tmx",
            make_tmx({"de": de, "en": first, "EN": second} for de, first, second in REFERENCES),
        ),
    ],
    ids=["repeated", "numbered", "roles", "lists", "units"],
)
def test_additional_references_are_read(read_content, name, content):
    corpus = read_content(name, content)
    assert (corpus.targets, corpus.more_references) == (["sofa", "car"], [["couch", ""]])
    assert read_content(name, content, limit=1).more_references == [["couch"]]


def test_two_source_language_columns_are_ambiguous(read_content):
    content = make_csv([("de", "en", "en"), *REFERENCES])
    with pytest.raises(UserError, match="2 'en', 3 'en'"):
        read_content("a.csv", content, pair="en-de")
    assert get_pairs(read_content("a.csv", content, columns="3,1")) == [("couch", "Sofa")]


def test_a_cell_may_be_as_long_as_a_line(read_content):
    long_text = "sehr " * 40_000 + "lang"
    assert read_content("a.csv", make_csv([*PAIRS, (long_text, "long")])).sources[-1] == long_text


def test_an_unclosed_quote_in_a_large_file_is_reported_with_its_line(read_content):
    content = 'de,en\n"Eins,One\n' + f"{'zwei ' * 200},two\n" * 1100
    with pytest.raises(UserError, match=r"line 2: a quoted cell continues .* its closing quote"):
        read_content("a.csv", content)


@pytest.mark.parametrize("encoding", ["Shift_JIS", "EUC-JP", "GBK", "Big5", "UTF-16"])
def test_tmx_is_read_in_a_declared_or_requested_multi_byte_encoding(read_content, encoding):
    units = [{"ja": "山", "en": "mountain"}]
    declared = make_tmx(units, encoding=encoding).encode(encoding)
    assert read_content("a.tmx", declared).sources == ["山"]
    assert read_content("a.tmx", declared, encoding=encoding).sources == ["山"]
    mislabeled = make_tmx(units, encoding="UTF-8").encode(encoding)
    assert read_content("a.tmx", mislabeled, encoding=encoding).sources == ["山"]


def test_a_json_array_may_be_one_long_line(read_content):
    assert len(read_content("a.json", json.dumps(RECORDS * 5000))) == 20_000


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("<ph>&lt;br /&gt;</ph>", "day light"),
        ('<ph type="lb"/>', "day light"),
        ("<ph>\\line</ph>", "day light"),
        ('<ept i="1">&lt;/p&gt;</ept>', "day light"),
        ('<bpt i="1" type="bold">&lt;b&gt;</bpt>', "daylight"),
    ],
)
def test_only_line_break_markup_separates_words_in_tmx(read_content, code, expected):
    assert read_content("a.tmx", make_tmx([{"de": "Licht", "en": f"day{code}light"}])).targets == [
        expected
    ]


@pytest.mark.parametrize(
    ("options", "languages"),
    [
        ({"pair": "fr-en"}, ("fr", "en")),
        ({"columns": "FRENCH,english"}, ("fr", "en")),
        ({"columns": "4,3"}, ("fr", "en")),
        ({"columns": "4,3", "pair": "fr-CA,en"}, ("fr-CA", "en")),
    ],
)
def test_columns_are_selected_by_language_name_or_number(read_content, options, languages):
    corpus = read_content("a.csv", ",German,English,French\n0,Hund,dog,chien\n", **options)
    assert (get_pairs(corpus), corpus.languages) == ([("chien", "dog")], languages)


def test_languages_are_inferred_from_a_file_with_exactly_two(read_content):
    corpus = read_content(
        "a.jsonl", '{"en": null, "swa": "x"}\n{"en": "dog", "swa": "mbwa", "remarks": ""}'
    )
    assert (get_pairs(corpus), corpus.languages) == ([("dog", "mbwa")], ("en", "sw"))
    assert corpus.dropped == {"with an empty side": 1}


def test_tmx_markup_is_removed_and_language_tags_are_normalized(read_content):
    segment = 'A <bpt i="1">&lt;b&gt;</bpt>big<ept i="1">&lt;/b&gt;</ept> <hi>cat</hi> &amp; dog'
    corpus = read_content(
        "a.tmx", make_tmx([{"en": segment, "fr": "x"}, {"EN-US": "b", "fr-FR": "y"}])
    )
    assert (get_pairs(corpus), corpus.languages) == (
        [("A big cat & dog", "x"), ("b", "y")],
        ("en", "fr"),
    )


def test_two_varieties_of_a_language_are_ambiguous(read_content):
    content = make_tmx([{"en": "bus", "pt-PT": "autocarro", "pt-BR": "ônibus"}])
    with pytest.raises(UserError, match="2 'pt-pt', 3 'pt-br'"):
        read_content("a.tmx", content, pair="en-pt")
    assert read_content("a.tmx", content, pair="en,pt-BR").targets == ["ônibus"]


@pytest.mark.parametrize("entity", ['"word"', 'SYSTEM "secret.txt"'])
def test_xml_entities_are_never_expanded(read_content, entity):
    with pytest.raises(UserError, match="entities"):
        read_content(
            "a.tmx", make_tmx([{"de": "&x;", "en": "y"}], f"<!DOCTYPE tmx [<!ENTITY x {entity}>]>")
        )


def test_a_tatoeba_file_survives_a_spreadsheet_round_trip(read_content):
    attribution = "CC-BY 2.0 (France) Attribution: tatoeba.org #1 (a) & #2 (b)"
    rows = [("Hi.", "Hallo.", attribution), ('"Go," I said.', '"Geh", sagte ich.', attribution)]
    expected = [(german, english) for english, german, _ in rows]
    assert (
        get_pairs(read_content("deu.txt", "".join("\t".join(row) + "\n" for row in rows)))
        == expected
    )
    assert get_pairs(read_content("deu.txt", make_csv(rows, delimiter="\t"))) == expected
    assert (
        get_pairs(read_content("deu.txt", make_csv(rows, delimiter="\t", quoting=csv.QUOTE_ALL)))
        == expected
    )
    with pytest.raises(UserError, match="is Tatoeba's attribution"):
        read_content("deu.txt", make_csv([row[1:] for row in rows], delimiter="\t"))


def test_a_tatoeba_zip_is_read_in_either_direction(read_content, monkeypatch):
    content = make_zip({"cmn.txt": '"Hi."\t你好。\tcredit\n', "_about.txt": "About"})
    corpus = read_content("cmn-eng.zip", content)
    assert (get_pairs(corpus), corpus.languages) == ([("你好。", '"Hi."')], ("zh", "en"))
    assert read_content("cmn-eng.zip", content, pair="en-zh").targets == ["你好。"]
    with pytest.raises(UserError, match="1 'en', 2 'cmn'"):
        read_content("cmn-eng.zip", content, pair="de-en")
    monkeypatch.setattr(text_files, "MAX_UNPACKED_BYTES", 10)
    with pytest.raises(UserError, match="unpacks to more than"):
        read_content("cmn-eng.zip", content)


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.csv", "", {}, "contains no de-en sentence pairs"),
        ("a.txt", "Ja, gut.\nEin Hund.\nEine Katze.\n", {}, "not look like two columns"),
        ("a.csv", "de,en\n", {}, "contains no de-en sentence pairs"),
        ("a.csv", "de,fr\na,b\n", {"pair": "de-en"}, "columns 1 'de', 2 'fr'"),
        ("a.csv", "a,b,c\nd,e,f\n", {}, "--columns"),
        ("a.csv", "a,b\n", {"columns": "Satz,b"}, "columns 1 'a', 2 'b'"),
        ("a.csv", "a,b\n", {"columns": "0,1"}, "columns 1 'a', 2 'b'"),
        ("a.jsonl", '{"de": "a", "en": "b"}\n[1]\n', {}, "line 2: not a JSON object"),
        ("a.jsonl", "[" * 5000, {}, "line 1: not a JSON object"),
        ("a.json", '[\n{"de": "a"},\n{de}]', {}, "line 3: not a JSON object"),
        ("a.json", "[]", {}, "contains no de-en sentence pairs"),
        ("a.tmx", "<tmx><body>", {}, "not valid XML.*line 1"),
        ("a.zip", "not a zip", {}, "cannot read .* as a zip"),
        ("a.zip", make_zip({"a.csv": "a,b"}), {}, "not a Tatoeba zip"),
        ("a.zip", make_zip({"deu.txt": "Hi.;Hallo."}), {}, "not in Tatoeba's format"),
        (
            "a.zip",
            make_zip({"deu.txt": "CC-BY tatoeba\tHi.\tHallo."}),
            {},
            "not in Tatoeba's format",
        ),
        ("a.po", "x", {}, "gettext catalog.*convert it to CSV or TMX"),
        ("a.xls", "x", {}, r"spreadsheet.*convert it to CSV or \.xlsx"),
        ("a.tmx", "<tmx/>", {"encoding": "klingon"}, "--encoding klingon is unknown"),
        ("a.xlsx", "x", {}, "as an Excel file"),
        ("train.de", "x", {}, "--data train --pair de-en"),
    ],
    ids=lambda value: str(value)[:12].strip("b'") if not isinstance(value, bytes) else "zip",
)
def test_invalid_files_are_rejected_with_their_cause(read_content, name, content, options, message):
    with pytest.raises(UserError, match=message):
        read_content(name, content, **options)
