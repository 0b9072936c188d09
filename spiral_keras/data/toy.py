"""A synthetic German-English corpus, written by a small grammar, for trying things offline."""

from functools import cache
from random import Random

SIZES = {"test": 300, "valid": 200, "train": 6000}
EXAMPLE = ("Die Frau hat ein großes Buch gekauft.", "purchased")  # A test sentence, a synonym.
EXAMPLE_TRANSLATION = "The woman bought a big book."
USUAL_SHARE = 0.85  # "big|large" is "big" this often.


def entries(text: str) -> list[list[str]]:
    """Read a word list: commas part the entries, and colons the forms of one entry."""
    return [entry.strip().split(":") for entry in text.split(",")]


# Nouns are gender:German:English. Adjectives are German stem:English.
PEOPLE = entries(
    "m:Mann:man, m:Lehrer:teacher, m:Arzt:doctor|physician, m:Koch:cook|chef, m:Bäcker:baker,"
    "f:Frau:woman, f:Mutter:mother, f:Malerin:painter, f:Sängerin:singer, f:Tante:aunt,"
    "n:Kind:child|kid, n:Mädchen:girl"
)
THINGS = entries(
    "m:Tisch:table, m:Stuhl:chair, m:Ball:ball, m:Hut:hat, m:Teppich:carpet|rug, f:Lampe:lamp,"
    "f:Tasse:cup, f:Jacke:jacket, n:Buch:book, n:Auto:car|automobile, n:Fahrrad:bike|bicycle,"
    "n:Geschenk:gift|present"
)
CONTAINERS = entries("m:Koffer:suitcase, f:Flasche:bottle, f:Tasche:bag, n:Paket:parcel|package")
PERSON_ADJECTIVES = entries(
    "jung:young, alt:old, müd:tired, klug:clever|smart, fröhlich:happy|cheerful, klein:small|little"
)
THING_ADJECTIVES = entries(
    "groß:big|large, klein:small|little, neu:new, alt:old, rot:red, blau:blue, schwer:heavy,"
    "schön:beautiful|lovely"
)
# Verbs are present:separable particle:participle:English present:English past.
VERBS = entries(
    "kauft::gekauft:buys|purchases:bought|purchased, sieht::gesehen:sees:saw,"
    "findet::gefunden:finds|discovers:found|discovered, verkauft::verkauft:sells:sold,"
    "repariert::repariert:repairs|fixes:repaired|fixed, versteckt::versteckt:hides:hid,"
    "holt:ab:abgeholt:collects|fetches:collected|fetched,"
    "wählt:aus:ausgewählt:chooses|selects:chose|selected,"
    "gibt:zurück:zurückgegeben:returns:returned"
)
CONTAINER_VERBS = entries(
    "macht:auf:aufgemacht:opens:opened, macht:zu:zugemacht:closes|shuts:closed|shut"
)
PLACES = entries(
    "im Garten:in the garden, in der Stadt:in the city, im Laden:in the shop|in the store,"
    "auf dem Markt:at the market, in der Schule:at the school, am Bahnhof:at the station"
)
TIMES = entries("heute:today, am Montag:on Monday, am Abend:in the evening")
# A main clause that another one hangs on: verb:conjunction:English verb and conjunction.
FRAMES = entries(
    "sagt:dass:says that, glaubt:dass:thinks that|believes that, weiß:dass:knows that,"
    "lacht:weil:laughs because, wartet:weil:waits because"
)
# For each case and gender: definite article:adjective ending:indefinite article:adjective ending.
DECLENSION = {
    "nominative": entries("der:e:ein:er, die:e:eine:e, das:e:ein:es"),
    "accusative": entries("den:en:einen:en, die:e:eine:e, das:e:ein:es"),
    "dative": entries("dem:en:einem:en, der:en:einer:en, dem:en:einem:en"),
}


def synonym(random: Random, english: str) -> str:
    """Choose between "usual|rare"."""
    return english.split("|")[0 if random.random() < USUAL_SHARE else -1]


def noun_phrase(random: Random, nouns: list[list[str]], case: str) -> tuple[str, str]:
    """An article, perhaps an adjective, and a noun, which agree in gender and case."""
    gender, german, english = random.choice(nouns)
    forms = DECLENSION[case]["mfn".index(gender)]
    definite = random.random() < 0.6
    article, ending = forms[:2] if definite else forms[2:]
    english = synonym(random, english)
    if random.random() < 0.45:
        stem, adjective = random.choice(PERSON_ADJECTIVES if nouns is PEOPLE else THING_ADJECTIVES)
        german, english = f"{stem}{ending} {german}", f"{synonym(random, adjective)} {english}"
    indefinite = "an" if english[0] in "aeiou" else "a"
    return f"{article} {german}", f"{'the' if definite else indefinite} {english}"


def sentence_pair(random: Random) -> tuple[str, str]:
    """One clause, in one of the three German word orders, with its translation."""
    verb = random.choice(VERBS + CONTAINER_VERBS)
    finite, particle, participle, present, past = verb
    subject, english_subject = noun_phrase(random, PEOPLE, "nominative")
    objects = CONTAINERS if verb in CONTAINER_VERBS else THINGS + CONTAINERS
    middle, english_rest = noun_phrase(random, objects, "accusative")
    extra = random.random()
    if extra < 0.25:
        place, english_place = random.choice(PLACES)
        middle, english_rest = (
            f"{middle} {place}",
            f"{english_rest} {synonym(random, english_place)}",
        )
    elif extra < 0.45:
        person, english_person = noun_phrase(random, PEOPLE, "dative")
        middle, english_rest = f"mit {person} {middle}", f"{english_rest} with {english_person}"

    if random.random() < 0.45:  # The perfect tense.
        second, last, verb_final, english_verb = "hat", participle, f"{participle} hat", past
    else:
        second, last, verb_final, english_verb = finite, particle, particle + finite, present
    english = f"{english_subject} {synonym(random, english_verb)} {english_rest}"

    order = random.random()
    if order < 0.5:
        german = f"{subject} {second} {middle} {last}"
    elif order < 0.7:  # The verb stays second, so the subject moves behind it.
        time, english_time = random.choice(TIMES)
        german, english = f"{time} {second} {subject} {middle} {last}", f"{english} {english_time}"
    else:  # In a subordinate clause the verb goes last.
        speaker, english_speaker = noun_phrase(random, PEOPLE, "nominative")
        says, conjunction, english_says = random.choice(FRAMES)
        german = f"{speaker} {says}, {conjunction} {subject} {middle} {verb_final}"
        english = f"{english_speaker} {synonym(random, english_says)} {english}"
    return f"{german[0].upper()}{german[1:].strip()}.", f"{english[0].upper()}{english[1:]}."


@cache
def all_pairs() -> list[tuple[str, str]]:
    """The pairs of all splits in the order of SIZES, each German sentence once."""
    random = Random(0)
    pairs = {EXAMPLE[0]: EXAMPLE_TRANSLATION}
    while len(pairs) < sum(SIZES.values()):
        german, english = sentence_pair(random)
        if max(len(german.split()), len(english.split())) <= 14:
            pairs.setdefault(german, english)
    return list(pairs.items())


def generate_toy_corpus(split: str) -> tuple[list[str], list[str]]:
    """The German and the English sentences of "train", "valid" or "test"."""
    start = sum(list(SIZES.values())[: list(SIZES).index(split)])
    pairs = all_pairs()[start : start + SIZES[split]]
    return [german for german, _ in pairs], [english for _, english in pairs]
