"""Random names and protected spans. A model cannot memorize them, so it learns to copy them."""

from collections.abc import Collection, Sequence
from random import Random
from string import ascii_lowercase, ascii_uppercase, digits

from spiral_keras.data.tokenizer import WORD_BOUNDARY
from spiral_keras.text.masking import TAG_NAMES

EMOJI_BLOCKS = ((0x1F300, 0x1F64F), (0x1F680, 0x1F6C5), (0x1F90C, 0x1F9FF), (0x2600, 0x27BF))
EMOJI_BLOCK_WEIGHTS = (6, 1, 2, 1)
EMOJI_VARIATION_SELECTOR = "\ufe0f"
ACCENTED_LETTERS = "áàâãåçéèêëíîïñóôõøúłśšžčřğış"
MAX_TEMPLATE_WORD_LENGTH = 8
# In a template, ~ is a digit, + is a nonzero digit, ^ is an uppercase letter and * is a word.
NUMBER_TEMPLATES = (
    "+", "+~", "+~", "+~~", "+~~", "+~~~", "+~~~", "19~~", "20~~", "+~~~~", "+~~~~~", "+~~~~~~~",
    "+~:~~", "+:~~", "+~,~~", "+~~,~~", "+.~~", "+~.~", "+.~~~", "+~,~~~", "+~.~~.20~~",
    "0~~~-~~~~~", "^+~", "^^-+~~~",
)  # fmt: skip
ADDRESS_TEMPLATES = (
    "*@*.com", "*.*@*.org", "*+~@*.de", "www.*.de", "*.org", "https://*.com/*", "http://*.*.net",
    "https://www.*.org/*?*=+~", "*_*.pdf", "@*", "#*",
)  # fmt: skip
FORMAT_FIELD_TEMPLATES = (
    "{*}", "{*}", "{*_*}", "{{*}}", "${*}", "{+}", "{0}", "%s", "%d", "%+$s", "%(*)s",
)  # fmt: skip


class RandomStringGenerator:
    """Generates random strings. Each method draws from the `random` generator that it is given.

    Args:
        corpus_words: The words of the corpus, whose parts are recombined into names.
        pieces: The subword vocabulary, whose pieces are recombined into names.
    """

    def __init__(self, corpus_words: Collection[str], pieces: Sequence[str]) -> None:
        self.corpus_words = set(corpus_words)
        words = sorted(word.lower() for word in self.corpus_words if word.isalpha())
        ascii_words = [word for word in words if word.isascii()]
        word_initial_pieces = [piece[1:] for piece in pieces if piece.startswith(WORD_BOUNDARY)]
        prefixes = [piece for piece in word_initial_pieces if piece.istitle()]
        suffixes = [piece for piece in pieces if piece.isalpha() and piece.islower()]
        # The defaults are for a corpus that has no such words or pieces.
        self.words = words or ["word"]
        self.ascii_words = ascii_words or ["word"]
        self.name_prefixes = prefixes or ["A"]
        self.name_suffixes = suffixes or ["a"]

    def generate_name(self, random: Random) -> str:
        """Return an acronym, or an unseen name that is tokenized like a real one."""
        if random.random() < 0.04:
            return "".join(random.choices(ascii_uppercase, k=random.randint(2, 4)))

        first_word, second_word = random.choices(self.words, k=2)
        parts = [*first_word[: random.randint(1, 5)], *second_word[-random.randint(1, 6) :]]
        # Names that consist of known subwords are the hardest to copy: "Oxford" is not "ox ford".
        if random.random() < 0.45:
            parts = [random.choice(self.name_prefixes)]
            parts += random.choices(self.name_suffixes, k=random.randint(1, 2))
        # Foreign names contain other letters, and often end in a vowel.
        alphabets = ["aeiou", "aio", ascii_lowercase, ascii_lowercase + ACCENTED_LETTERS]
        while random.random() < 0.35:
            alphabet = random.choice(alphabets)
            position = random.choice([len(parts), random.randrange(1, 9)])
            parts.insert(position, random.choice(alphabet))

        name = "".join(parts).capitalize()
        if name in self.corpus_words or name.lower() in self.corpus_words:
            return name + random.choice("aio") + random.choice(ascii_lowercase)
        if random.random() < 0.12:
            separator = random.choice([" ", " ", "-"])
            return name + separator + self.generate_name(random)
        return name

    def generate_number(self, random: Random) -> str:
        """Return an integer, a decimal, a time, a date, a phone number or an alphanumeric code."""
        return self._fill_template(random.choice(NUMBER_TEMPLATES), random)

    def generate_address(self, random: Random) -> str:
        """Return an email address, a URL, a file name, a mention or a hashtag."""
        return self._fill_template(random.choice(ADDRESS_TEMPLATES), random)

    def generate_format_field(self, random: Random) -> str:
        """Return a field of a format string, such as "{name}" or "%s"."""
        return self._fill_template(random.choice(FORMAT_FIELD_TEMPLATES), random)

    def generate_placeholder(self, random: Random) -> str:
        """Return a two-digit number, which is what replaces a protected span in translation."""
        return str(random.randint(10, 99))

    def generate_emoji(self, random: Random) -> str:
        """Return one or two emoji."""
        count = random.choice([1, 1, 1, 2])
        blocks = random.choices(EMOJI_BLOCKS, EMOJI_BLOCK_WEIGHTS, k=count)
        code_points = [random.randint(first, last) for first, last in blocks]
        text = ""
        for code_point in code_points:
            text += chr(code_point)
            if code_point < 0x3000 and random.random() < 0.5:  # These also have a text form.
                text += EMOJI_VARIATION_SELECTOR
        return text

    def generate_tag_pair(self, random: Random) -> tuple[str, str]:
        """Return an opening and a closing tag, bracket or quote."""
        if random.random() < 0.25:
            return random.choice([("(", ")"), ("(", ")"), ("[", "]"), ('"', '"')])
        is_html_tag = random.random() < 0.85
        name = random.choice(TAG_NAMES) if is_html_tag else self._fill_template("*", random)
        attribute = self._fill_template(' *="*"', random) if random.random() < 0.1 else ""
        return f"<{name}{attribute}>", f"</{name}>"

    def _fill_template(self, template: str, random: Random) -> str:
        values_by_symbol: dict[str, Sequence[str]] = {
            "~": digits + "00",  # Round numbers are more frequent.
            "+": digits[1:],
            "^": ascii_uppercase,
            "*": self.ascii_words,
        }
        parts = [random.choice(values_by_symbol.get(symbol, symbol)) for symbol in template]
        return "".join(part[:MAX_TEMPLATE_WORD_LENGTH] for part in parts)
