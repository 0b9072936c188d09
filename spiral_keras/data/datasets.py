"""The built-in datasets: their URLs, checksums, splits and attributions."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from spiral_keras.data.aligned_files import read_aligned_files
from spiral_keras.data.downloads import download_file, extract_files
from spiral_keras.data.options import Pair, PairStream, ReadOptions
from spiral_keras.data.tatoeba import read_tatoeba_zip
from spiral_keras.data.ted import extract_segments, read_ted_archive
from spiral_keras.data.text_files import read_lines
from spiral_keras.data.toy import generate_toy_corpus
from spiral_keras.errors import UserError

MULTI30K_URL = (
    "https://raw.githubusercontent.com/multi30k/dataset/"
    "a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw"
)
TATOEBA_URL = "https://www.manythings.org/anki"
IWSLT14_URL = "https://dl.fbaipublicfiles.com/fairseq/data/iwslt14"
WMT_URL = "https://statmt.org"

MULTI30K_SPLITS = {"train": "train", "valid": "val", "test": "test_2016_flickr"}
MULTI30K_SHA256 = {
    "test_2016_flickr.cs": "200a4a74cc9560f051924abb9803be008d1908d77f747e9141aeb86dfd2797f1",
    "test_2016_flickr.de": "9204244e408ccb38d2a55cfcd344df15005fc42a07a6e55ca6c52b6ababb8cc8",
    "test_2016_flickr.en": "611d361c6334bc7246101d48097c13cf5c4413c5befc793cc629934359d532d9",
    "test_2016_flickr.fr": "6d326e188d259fb1d04ac19eae3af956559b3a0b93d7635e56c90987c40c8b90",
    "train.cs": "a65adb8b32e3bc664f21ecba7a6e7f6950fd1f405e135f7c312faabdb6255077",
    "train.de": "726e39b2fa9eb9ffb6dc763fb35a179f80fae06ffc5d28b6ace5faa883de28a6",
    "train.en": "d79cfa999dd4c51d2cb42499b6796d5a882c3a8a961923c25a898c90f8bbd56f",
    "train.fr": "622e75069e9f4c577425c4f277116ce66e63a2401c0a2312d90073cb12379a3c",
    "val.cs": "b63226e05c4bd5dd6a42897d74b86a1b9d2c31498252c572b1ea7f7996927fcc",
    "val.de": "f0cba2f995189cf5770f29a8a9a537a3ad3f51657ad873405082ff6863a5e75a",
    "val.en": "14f7d25ddd868909a9213e361768460edcacdd6ab9d1e77b92560dc10c10dc28",
    "val.fr": "ca3106f1a72390591d25f6c45cb4cd39dec4cd3f123e099748a3ce5256c160e9",
}
# Tatoeba names these by the spoken language, where the two-letter code denotes a macrolanguage.
TATOEBA_CODES = {"zh": "cmn", "fa": "pes", "ms": "zsm", "lv": "lvs", "sw": "swh", "no": "nob"}
WMT14_TRAIN = {
    "wmt13/training-parallel-europarl-v7.tgz": "europarl-v7.de-en",
    "wmt13/training-parallel-commoncrawl.tgz": "commoncrawl.de-en",
    "wmt14/training-parallel-nc-v9.tgz": "news-commentary-v9.de-en",
}
# The archives and MD5 checksums of sacreBLEU's "wmt13" and "wmt14/full".
WMT14_HELD_OUT = {
    "valid": ("wmt13/test.tgz", "48eca5d02f637af44e85186847141f67", "newstest2013-src"),
    "test": ("wmt14/test-full.tgz", "a8cd784e006feb32ac6f3d9ec7eb389a", "newstest2014-deen-ref"),
}


@dataclass(frozen=True)
class BuiltinDataset:
    """A dataset that `--data` accepts by name.

    Attributes:
        read: Given the source and target language and the options, streams the requested split.
        languages: The available languages. If this is empty, `read` validates them.
        attribution: The provenance and the license.
    """

    read: Callable[[Pair, ReadOptions], PairStream]
    languages: tuple[str, ...]
    attribution: str


def _read_toy(languages: Pair, options: ReadOptions) -> PairStream:
    german, english = generate_toy_corpus(options.split)
    sentences = {"de": german, "en": english}
    return zip(sentences[languages[0]], sentences[languages[1]], strict=True)


def _read_multi30k(languages: Pair, options: ReadOptions) -> PairStream:
    paths = []
    for language in languages:
        name = f"{MULTI30K_SPLITS[options.split]}.{language}"
        url, checksum = f"{MULTI30K_URL}/{name}.gz", f"sha256:{MULTI30K_SHA256[name]}"
        paths.append(download_file(url, "multi30k", options.progress, checksum))
    return read_aligned_files(paths)


def _read_tatoeba(languages: Pair, options: ReadOptions) -> PairStream:
    """Split by a hash of the English sentence, so that splits are stable across releases."""
    import langcodes

    english_side = 0 if languages[0] == "en" else 1
    other_side = 1 - english_side
    language = languages[other_side]
    is_valid_code = language.isalpha() and langcodes.tag_is_valid(language)
    if languages[english_side] != "en" or not is_valid_code:
        raise UserError("tatoeba pairs English with a language code, as in --pair de-en or en-fr")
    # Normalization would turn "tl" into "fil", whereas Tatoeba uses "tgl".
    code = TATOEBA_CODES.get(language) or langcodes.get(language, normalize=False).to_alpha3()
    path = download_file(f"{TATOEBA_URL}/{code}-eng.zip", "tatoeba", options.progress)
    file_languages = ("en", code) if english_side == 0 else (code, "en")
    _, pairs = read_tatoeba_zip(path, replace(options, languages=file_languages))

    splits: dict[str, list[Sequence[str]]] = {"test": [], "valid": [], "train": []}
    for pair in pairs:
        bucket = zlib.crc32(pair[english_side].encode()) % 100
        splits[{0: "test", 1: "valid"}.get(bucket, "train")].append(pair)

    # A non-English sentence that occurs in several splits is kept only in the first of them.
    held_out_sentences: set[str] = set()
    for split, split_pairs in splits.items():
        if split == options.split:
            break
        held_out_sentences.update(pair[other_side] for pair in split_pairs)
    for pair in splits[options.split]:
        if pair[other_side] in held_out_sentences:
            options.dropped["sharing a sentence with a held-out split"] += 1
        else:
            yield pair


def _read_iwslt14(languages: Pair, options: ReadOptions) -> PairStream:
    archive = download_file(f"{IWSLT14_URL}/de-en.tgz", "iwslt14", options.progress)
    _, pairs = read_ted_archive(archive, replace(options, languages=languages))
    return pairs


def _read_wmt14(languages: Pair, options: ReadOptions) -> PairStream:
    """Stream raw text. Each training archive is downloaded only when the stream reaches it."""
    if options.split == "train":
        for url_path, stem in WMT14_TRAIN.items():
            archive = download_file(f"{WMT_URL}/{url_path}", "wmt14", options.progress)
            names = [f"{stem}.{language}" for language in languages]
            yield from read_aligned_files(extract_files(archive, names))
        return
    url_path, checksum, stem = WMT14_HELD_OUT[options.split]
    archive = download_file(f"{WMT_URL}/{url_path}", "wmt14", options.progress, f"md5:{checksum}")
    names = [f"{stem.replace('ref', 'src')}.{languages[0]}.sgm", f"{stem}.{languages[1]}.sgm"]
    source_path, target_path = extract_files(archive, names)
    sources = extract_segments(read_lines(source_path))
    targets = extract_segments(read_lines(target_path))
    yield from zip(sources, targets, strict=True)


BUILTIN_DATASETS = {
    "toy": BuiltinDataset(_read_toy, ("de", "en"), "synthetic, from a built-in grammar"),
    "multi30k": BuiltinDataset(
        _read_multi30k, ("cs", "de", "en", "fr"), "Elliott et al. 2016; for research and education"
    ),
    "tatoeba": BuiltinDataset(_read_tatoeba, (), "tatoeba.org via manythings.org/anki; CC BY 2.0"),
    "iwslt14": BuiltinDataset(
        _read_iwslt14, ("de", "en"), "TED talks, Cettolo et al. 2012; CC BY-NC-ND 3.0"
    ),
    "wmt14": BuiltinDataset(
        _read_wmt14, ("de", "en"), "Bojar et al. 2014; for research, see statmt.org/wmt14"
    ),
}
