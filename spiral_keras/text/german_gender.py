"""Ours: the gender of a German noun, from its suffix or from the last part of a compound.

A translation model cannot supply it: it predicts the article of the source word's usual
translation, whichever noun follows. The word lists are model-written.
"""

import re

MASCULINE, FEMININE, NEUTER, PLURAL = range(4)
MIN_HEAD_LENGTH = 3  # Of the last part of a compound. A shorter noun must be the whole word.

# Frequent nouns that the suffix rules get wrong or do not cover.
_NOUNS = {
    MASCULINE: """
        abend affe alarm anwalt apfel apparat arm artikel arzt ausweis automat bach bahnhof balkon
        ball bart bau bauch bauer baum beginn begriff berg bericht beruf besen besuch betrieb beweis
        blick blitz boden bogen brand braten brief bruch buchstabe bund bus bär charakter chef club
        dank dieb dienst doktor drachen draht druck durst empfang erfolg faden fall feind film fisch
        fleck flug fluss freund frieden fuchs fund fuß gang garten gast gedanke gefallen gegenstand
        geist genuss geruch gesang geschmack gewinn gipfel glaube gott graben griff grund gruß
        gürtel hafen hahn hals handel hang hase haufen held herbst herd herr himmel hinweis hof hund
        hut hügel inhalt irrtum job junge kaffee kamm kampf kanal kasten kauf kerl klang knochen
        knopf knoten koch kollege kopf korb krach kram kreis krieg kuchen kunde kurs kuss käse laden
        lauf lohn lärm löffel löwe magen mann mantel markt mensch moment monat mond mord morgen mund
        muskel mut nachbar nagel name nebel neffe ofen onkel ort park pass pfad pilot pilz plan
        platz preis prozess punkt rahmen rand rang rat raum regen reichtum ring riss rock roman ruf
        rücken saal sack saft salat sand satz schaden schal schatten schatz schein schirm schlaf
        schlag schluss schlüssel schmerz schnee schnitt schrank schreck schritt schuh schuss schutz
        schwanz schwung see sessel sieg sinn sitz sohn soldat spaß spiegel sport spruch sprung staat
        stab stall stamm stand start stein stern stiefel stift stil stock stoff strand streik streit
        strom stuhl sturm tag tanz tee teil teppich termin test text tipp tisch titel tod ton topf
        traum trick tritt tropfen tunnel turm typ umschlag unterricht unterschied urlaub verband
        verein verlust versuch vertrag vogel vorrat wagen wal wald wechsel weg wein wert wille wind
        witz wolf wunsch wurf zahn zaun zettel zeuge zug zweck zweifel zweig
    """,
    FEMININE: """
        ampel angst antwort arbeit art axt bahn bank bar bibel braut brust burg butter dauer
        erlaubnis fabrik fahrt feder feier firma flucht form frau frist frucht gabel gans geburt
        gebühr gefahr gegend gemeinde geschichte gestalt gewalt hand haut heimat idee insel jagd
        kamera kammer kartoffel kenntnis kost kraft kugel kuh kunft kunst last leiter luft lust
        macht mauer maus milch mutter nachricht nacht nadel not nummer nuss oper party person
        pflicht pizza post praxis regel schachtel schicht schlacht schrift schuld schulter schwester
        schüssel sicht spur stadt steuer stirn sucht tafel tat tochter tour tür uhr villa wahl wand
        welt woche wurst wurzel wut zahl zeit zukunft zwiebel
    """,
    NEUTER: """
        abenteuer alter amt auge auto baby bad band bein beispiel bett bier bild blatt blut boot
        brett brot buch büro café dach datum ding dorf ei eis eisen ende essen fach fahrrad feld
        fell fenster fest feuer fieber fleisch foto gebiet gebot gegenteil geld gericht gerät gesetz
        gesicht gift glas glück gold grab gras haar handy haus heft heim hemd herz hobby holz hotel
        huhn interesse jahr kabel kapitel kind kino kissen klavier kleid knie konto konzert kreuz
        lager land leben licht lied loch mal material maß meer messer mittel modell motorrad muster
        nest netz obst ohr opfer paar paket papier pferd problem programm projekt rad radio recht
        regal restaurant rezept rohr rätsel salz schaf schiff schild schloss schreiben schwein
        schwert seil sofa spiel stück system tal talent taxi team telefon theater thema ticket tier
        tor treffen tuch ufer urteil verbrechen versprechen video viertel volk wasser werk wesen
        wetter wort wunder zeichen zelt zeug ziel zimmer öl
    """,
}
_GENDER_BY_NOUN = {noun: gender for gender, nouns in _NOUNS.items() for noun in nouns.split()}
_RELIABLE_SUFFIXES = (
    (FEMININE, r"..(?:ung|heit|keit|schaft|ion|tät|erei|enz|erin|[nd]tin|din)$"),
    (NEUTER, r"..(?:chen|lein|ment|[ite]um|nis)$"),
    (MASCULINE, r"..(?:ling|ismus|eur)$"),
    (PLURAL, r"..(?:ungen|heiten|keiten|schaften|ionen|innen)$"),
)
_PROBABLE_SUFFIXES = (
    (NEUTER, r"^ge...|[^r]ma$|o$"),
    (FEMININE, r"(?:e|ik|ur|anz|ei|a)$"),
    (MASCULINE, r"(?:er|or|ist|ant|ent|us|ig|ich)$"),
)
_PLURAL_ENDINGS = ("e", "er", "en", "n", "s", "")
_REMOVE_UMLAUTS = str.maketrans("äöü", "aou")


def guess_gender(noun: str) -> int | None:
    """Return `MASCULINE`, `FEMININE`, `NEUTER` or `PLURAL` for `noun`, or None if it is unknown."""
    word = noun.lower().rpartition("-")[2]
    if word in _GENDER_BY_NOUN:
        return _GENDER_BY_NOUN[word]
    starts = range(MIN_HEAD_LENGTH, len(word) - MIN_HEAD_LENGTH + 1)
    head = next((word[start:] for start in starts if word[start:] in _GENDER_BY_NOUN), "")
    for gender, pattern in _RELIABLE_SUFFIXES:
        if re.search(pattern, word) and len(head) < 5:  # Not "Ursprung" or "Apfelkuchen".
            return gender
    if head:
        return _GENDER_BY_NOUN[head]
    for ending in _PLURAL_ENDINGS:
        stem = word.removesuffix(ending)
        genders = [_GENDER_BY_NOUN.get(x) for x in (stem, stem.translate(_REMOVE_UMLAUTS))]
        # "Spieler" is not the plural of "Spiel", whereas "Bücher" is that of "Buch".
        is_agent_noun = ending == "er" and genders[0] is not None and stem not in ("kind", "bild")
        if genders != [None, None] and not is_agent_noun:
            return PLURAL
    return next((gender for gender, x in _PROBABLE_SUFFIXES if re.search(x, word)), None)
