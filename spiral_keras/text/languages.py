"""Language identification from a tag or a name, such as a column header or a `--pair` value."""

import re
from functools import lru_cache

_PLAUSIBLE_NAME = re.compile(r"[\w -]{2,30}")
_DISPLAY_LANGUAGES = ("en", "de", "fr", "es")  # A name may also be in the language itself.


@lru_cache(maxsize=1000)
def get_language_code(name: str) -> str | None:
    """Return the ISO 639 code of the language that `name` denotes.

    Args:
        name: A language tag or name. "DE", "de-AT", "deu", "German", "German (Austria)" and
            "Deutsch" all give "de".

    Returns:
        The language code, or None if `name` is not a language.
    """
    import langcodes

    name = name.partition(" (")[0].casefold()
    # "src" is a retired code for Sardinian, but in a header it always means "source".
    if name == "src" or not _PLAUSIBLE_NAME.fullmatch(name):
        return None
    try:
        is_tag = langcodes.tag_is_valid(name)
        language = langcodes.get(name).prefer_macrolanguage() if is_tag else langcodes.find(name)
    except (LookupError, ValueError):
        return None

    code = language.language or ""
    if code == "fil":  # langcodes normalizes Tagalog to Filipino.
        code = "tl"
    if is_tag:
        # Almost any three letters are a valid tag ("yes", "key"), so require a two-letter code.
        return code if len(code) == 2 else None

    # `langcodes.find` also accepts approximate matches, so require an exact display name.
    display_names = (language.display_name(other) for other in (*_DISPLAY_LANGUAGES, language))
    if name == "tagalog" or name in map(str.casefold, display_names):
        return code
    return None
