"""The built-in datasets, served as synthetic files by a loopback server."""

import gzip
import hashlib
import io
import socket
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest
from table_files import make_zip

from spiral_keras.data import datasets, text_files
from spiral_keras.data.corpus import SPLITS, read_corpus
from spiral_keras.errors import UserError


@pytest.fixture(autouse=True)
def server_state(tmp_path, monkeypatch):
    """Serve `.files` instead of every real URL, and use `.cache` as the cache directory."""
    server_state = SimpleNamespace(files={}, requests=[], cache=tmp_path / "cache", missing_bytes=0)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server_state.requests.append(self.path)
            content = server_state.files.get(self.path[1:], b"")
            self.send_response(200 if content else 404)
            self.send_header("Content-Length", str(len(content) + server_state.missing_bytes))
            self.end_headers()
            self.wfile.write(content)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        for name in ("MULTI30K_URL", "TATOEBA_URL", "IWSLT14_URL", "WMT_URL"):
            monkeypatch.setattr(datasets, name, f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("SPIRAL_KERAS_CACHE", str(server_state.cache))
        yield server_state
        server.shutdown()


@pytest.fixture
def multi30k(server_state, monkeypatch):
    for name, content in {"val.de": b"Ein Hund.\n", "val.en": b"A dog.\n"}.items():
        compressed = server_state.files[f"{name}.gz"] = gzip.compress(content)
        monkeypatch.setitem(datasets.MULTI30K_SHA256, name, hashlib.sha256(compressed).hexdigest())


def make_tar(files):
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content.encode())
            archive.addfile(member, io.BytesIO(content.encode()))
    return output.getvalue()


def test_a_file_is_downloaded_once_with_progress_and_attribution(server_state, multi30k):
    reports = []
    corpus = read_corpus("multi30k:valid", progress=lambda *report: reports.append(report))
    assert (corpus.sources, corpus.targets) == (["Ein Hund."], ["A dog."])
    assert "research and education" in corpus.name
    assert reports[0] == ("Downloading val.de.gz", *[len(server_state.files["val.de.gz"])] * 2)
    assert read_corpus("multi30k:valid") == corpus
    assert server_state.requests == ["/val.de.gz", "/val.en.gz"]


@pytest.mark.parametrize(
    ("content", "missing_bytes", "cause"),
    [(b"other", 0, "does not match"), (b"", 0, "404"), (b"cut", 9, "cannot fetch")],
)
def test_a_failed_download_leaves_the_cache_empty(
    server_state, multi30k, content, missing_bytes, cause
):
    server_state.files["val.de.gz"], server_state.missing_bytes = content, missing_bytes
    with pytest.raises(UserError, match=cause):
        read_corpus("multi30k:valid")
    assert not list((server_state.cache / "multi30k").iterdir())


def test_a_connection_error_names_the_url_and_the_cache_path(server_state, multi30k, monkeypatch):
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused_socket.getsockname()[1]}"
        monkeypatch.setattr(datasets, "MULTI30K_URL", url)
        for name, content in server_state.files.items():
            with pytest.raises(UserError, match=f"{url}/{name}") as error:
                read_corpus("multi30k:valid")
            assert str(error.value).endswith(f"put it at {server_state.cache / 'multi30k' / name}")
            (server_state.cache / "multi30k" / name).write_bytes(content)
        assert read_corpus("multi30k:valid").targets == ["A dog."]


def test_a_damaged_copy_is_downloaded_again(server_state, multi30k):
    corpus = read_corpus("multi30k:valid")
    (server_state.cache / "multi30k" / "val.en.gz").write_bytes(b"damaged")
    assert read_corpus("multi30k:valid") == corpus
    assert server_state.requests[2:] == ["/val.en.gz"]


def test_a_download_over_the_size_limit_is_rejected(server_state, multi30k, monkeypatch):
    monkeypatch.setattr(text_files, "MAX_UNPACKED_BYTES", 5)
    with pytest.raises(UserError, match="more than the limit"):
        read_corpus("multi30k:valid")
    assert not list((server_state.cache / "multi30k").iterdir())


@pytest.mark.parametrize(
    ("language", "code"), [("tl", "tgl"), ("zh", "cmn"), ("he", "heb"), ("kab", "kab")]
)
def test_tatoeba_requests_the_file_of_the_language(server_state, language, code):
    server_state.files[f"{code}-eng.zip"] = make_zip({f"{code}.txt": "Thanks.\tSalamat.\n"})
    corpus = read_corpus("tatoeba", pair=f"{language}-en")
    assert (corpus.languages, corpus.sources) == ((language, "en"), ["Salamat."])
    assert read_corpus(server_state.cache / "tatoeba" / f"{code}-eng.zip").languages == (
        language,
        "en",
    )


def test_a_login_page_is_not_cached_as_an_archive(server_state):
    server_state.files["deu-eng.zip"] = b"<html>Log in</html>"
    with pytest.raises(UserError, match="not an archive"):
        read_corpus("tatoeba")
    assert not list((server_state.cache / "tatoeba").iterdir())


@pytest.mark.parametrize("name", datasets.BUILTIN_DATASETS)
def test_an_unavailable_language_pair_is_rejected_before_any_download(server_state, name):
    with pytest.raises(UserError, match="--pair"):
        read_corpus(name, pair="de-yo")
    assert not server_state.requests


def test_tatoeba_splits_share_no_sentence_on_either_side(server_state):
    rows = "".join(f"Number {n // 2}.\tZahl {n % 997}.\tcredit\n" for n in range(4000))
    server_state.files["deu-eng.zip"] = make_zip({"deu.txt": rows})
    splits = [read_corpus("tatoeba", split=split) for split in SPLITS]
    for side in ("sources", "targets"):
        sentence_sets = [set(getattr(corpus, side)) for corpus in splits]
        assert sum(map(len, sentence_sets)) == len(set().union(*sentence_sets))
    assert sum(len(corpus) + sum(corpus.dropped.values()) for corpus in splits) == 4000
    assert splits[0].sources[0].startswith("Zahl")
    assert read_corpus("tatoeba", pair="en-de").sources == splits[0].targets


def make_ted_archive(parts):
    files = {}
    for language, word, unbalanced_line in [
        ("de", "Satz", "Viel zu viele Wörter"),
        ("en", "Line", "Few"),
    ]:
        lines = [
            "<url>http://example.org</url>",
            "<talkid>1</talkid>",
            "<title>A Title</title>",
            unbalanced_line,
        ]
        lines += [f"{word} {number}." for number in range(2, 48)]
        files[f"de-en/train.tags.de-en.{language}"] = "\n".join(lines)
        for part in parts:
            segment = f'<doc>\n<seg id="1"> It’s {part[-4:]} & more. </seg>\n</doc>'
            files[f"de-en/{part}.de-en.{language}.xml"] = segment
    return make_tar(files)


def test_iwslt14_follows_the_fairseq_recipe(server_state):
    parts = ["TED.tst2011", "TEDX.dev2012", "TED.dev2010", "TEDX.tst2013"]
    server_state.files["de-en.tgz"] = make_ted_archive([f"IWSLT14.{part}" for part in parts])
    train, valid, test = (read_corpus("iwslt14", split=split) for split in SPLITS)
    assert train.targets[:2] == ["a title", "line 2 ."] and len(train) == 45
    assert list(train.dropped.values()) == [1]
    assert valid.targets == ["line 23 .", "line 46 ."]
    assert test.targets == [f"it &apos;s {year} &amp; more ." for year in (2010, 2012, 2011)]
    assert read_corpus("iwslt14:valid", pair="en-de").sources == valid.targets


def test_an_iwslt16_archive_is_read_as_a_file(tmp_path, monkeypatch):
    path = tmp_path / "de-en.tgz"
    path.write_bytes(make_ted_archive(["IWSLT16.TED.tst2013", "IWSLT16.TED.tst2014"]))
    with monkeypatch.context() as patch, pytest.raises(UserError, match="unpacks to more"):
        patch.setattr(text_files, "MAX_UNPACKED_BYTES", 100)
        read_corpus(path)
    assert len(read_corpus(path)) == 47
    assert "2013" in read_corpus(path, split="valid").targets[0]
    assert "2014" in read_corpus(f"{path}:test").targets[0]


@pytest.mark.parametrize(
    ("content", "cause"),
    [(make_tar({"a.txt": "a"}), "not an IWSLT archive"), (make_ted_archive([])[:200], "damaged")],
    ids=["foreign", "cut"],
)
def test_an_invalid_archive_is_rejected(tmp_path, content, cause):
    (tmp_path / "a.tgz").write_bytes(content)
    with pytest.raises(UserError, match=cause):
        read_corpus(tmp_path / "a.tgz")


def test_wmt14_downloads_lazily_and_writes_only_to_the_cache(server_state, tmp_path):
    for url_path, stem in datasets.WMT14_TRAIN.items():
        files = {f"../../{stem}.de": "a\rb\n", f"{tmp_path}/{stem}.en": stem, "../../stray": "x"}
        server_state.files[url_path] = make_tar(files)
    assert read_corpus("wmt14", limit=1).sources == ["a b"]
    assert len(server_state.requests) == 1
    assert read_corpus("wmt14").targets == list(datasets.WMT14_TRAIN.values())
    output_directories = {path.parent for path in tmp_path.rglob("*") if path.is_file()}
    assert output_directories == {server_state.cache / "wmt14"}


@pytest.mark.parametrize(("split", "sacrebleu_name"), [("valid", "wmt13"), ("test", "wmt14/full")])
def test_wmt14_held_out_sets_match_sacrebleu(server_state, monkeypatch, split, sacrebleu_name):
    from sacrebleu.dataset import DATASETS

    dataset = DATASETS[sacrebleu_name]
    url_path, checksum, stem = datasets.WMT14_HELD_OUT[split]
    assert dataset.data[0].endswith(url_path) and checksum == dataset.md5[0]
    names = dataset.langpairs["de-en"] + dataset.langpairs["en-de"]
    compressed = server_state.files[url_path] = make_tar(
        {name: f'<p>\n<seg id="1">{name}</seg>\n' for name in names}
    )
    checksum = hashlib.md5(compressed).hexdigest()
    monkeypatch.setitem(datasets.WMT14_HELD_OUT, split, (url_path, checksum, stem))
    for pair in ("de-en", "en-de"):
        corpus = read_corpus("wmt14", pair=pair, split=split)
        assert corpus.sources + corpus.targets == dataset.langpairs[pair]
