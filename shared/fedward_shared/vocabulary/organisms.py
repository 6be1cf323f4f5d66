"""Organisms, and the specimens that they grow from."""

import re
from collections import defaultdict
from functools import cache
from typing import NamedTuple

from fedward_shared.vocabulary.drugs import DRUGS
from fedward_shared.vocabulary.spelling import words


class Organism(NamedTuple):
    """`gram` is positive, negative or None. A `contaminant` is one of NHSN's common commensals."""

    genus: str
    gram: str | None
    contaminant: bool


# Each entry is a genus and its species. The genus alone is a name too, for an isolate identified no further.
_GRAM_POSITIVE = """
    Staphylococcus aureus epidermidis hominis haemolyticus capitis warneri lugdunensis saprophyticus simulans caprae
    pettenkoferi cohnii;
    Streptococcus pneumoniae pyogenes agalactiae dysgalactiae gallolyticus suis anginosus constellatus intermedius mitis
    oralis sanguinis parasanguinis gordonii salivarius mutans;
    Enterococcus faecalis faecium gallinarum casseliflavus avium durans;
    Listeria monocytogenes; Corynebacterium diphtheriae striatum jeikeium; Bacillus anthracis cereus subtilis;
    Clostridium perfringens septicum; Clostridioides difficile; Cutibacterium acnes; Micrococcus luteus; Kocuria;
    Aerococcus urinae viridans; Rothia mucilaginosa; Rhodococcus; Gemella; Granulicatella adiacens; Abiotrophia
    defectiva; Lactobacillus; Leuconostoc; Pediococcus; Actinomyces; Nocardia; Erysipelothrix rhusiopathiae;
    Peptostreptococcus; Parvimonas micra; Finegoldia magna; Eggerthella lenta; Gardnerella vaginalis
"""
_ENTEROBACTERALES = """
    Escherichia coli; Klebsiella pneumoniae oxytoca aerogenes variicola; Enterobacter cloacae; Citrobacter freundii
    koseri; Serratia marcescens; Proteus mirabilis vulgaris penneri; Morganella morganii; Providencia rettgeri stuartii;
    Salmonella enterica Typhi Paratyphi; Shigella sonnei flexneri; Hafnia alvei; Raoultella ornithinolytica planticola;
    Pantoea agglomerans; Yersinia enterocolitica
"""
_NON_FERMENTERS = """
    Pseudomonas aeruginosa putida fluorescens; Acinetobacter baumannii lwoffii; Stenotrophomonas maltophilia;
    Burkholderia cepacia pseudomallei; Achromobacter xylosoxidans; Elizabethkingia meningoseptica anophelis;
    Chryseobacterium indologenes
"""
_OTHER_GRAM_NEGATIVE = """
    Haemophilus influenzae parainfluenzae; Neisseria meningitidis gonorrhoeae; Moraxella catarrhalis; Kingella kingae;
    Aggregatibacter; Eikenella corrodens; Pasteurella multocida; Capnocytophaga; Brucella; Legionella pneumophila;
    Campylobacter jejuni coli; Aeromonas hydrophila veronii caviae; Vibrio cholerae vulnificus; Bacteroides fragilis;
    Prevotella; Porphyromonas; Fusobacterium nucleatum necrophorum; Veillonella
"""
_FUNGI = (
    "Candida albicans glabrata parapsilosis tropicalis krusei auris; Cryptococcus neoformans; Aspergillus fumigatus"
)
_MYCOBACTERIA = "Mycobacterium tuberculosis avium"

_COMMENSAL_GENERA = "Corynebacterium Bacillus Cutibacterium Aerococcus Micrococcus Kocuria Rothia Rhodococcus"
_VIRIDANS = "anginosus constellatus intermedius mitis oralis sanguinis parasanguinis gordonii salivarius mutans"


def _names(*lists: str) -> list[str]:
    entries = [entry.split() for entry in ";".join(lists).split(";")]
    return [f"{genus} {one}".strip() for genus, *species in entries for one in ("", *species)]


def _organism(name: str, gram: str | None) -> Organism:
    genus, _, species = name.partition(" ")
    contaminant = (
        (genus in _COMMENSAL_GENERA.split() and species not in ("diphtheriae", "anthracis"))
        or (genus == "Staphylococcus" and species not in ("", "aureus"))
        or (genus == "Streptococcus" and species in _VIRIDANS.split())
    )
    return Organism(genus, gram, contaminant)


ORGANISMS = {
    **{name: _organism(name, "positive") for name in _names(_GRAM_POSITIVE)},
    **{name: _organism(name, "negative") for name in _names(_ENTEROBACTERALES, _NON_FERMENTERS, _OTHER_GRAM_NEGATIVE)},
    **{name: _organism(name, None) for name in _names(_FUNGI, _MYCOBACTERIA)},
    # Groups that laboratories report in place of a species.
    "Coagulase-negative staphylococci": Organism("Staphylococcus", "positive", True),
    "Viridans streptococci": Organism("Streptococcus", "positive", True),
    "Streptococcus group C": Organism("Streptococcus", "positive", False),
    "Streptococcus group G": Organism("Streptococcus", "positive", False),
    "Abiotrophia or Granulicatella": Organism("Abiotrophia", "positive", False),
    "Non-fermenter": Organism("Non-fermenter", "negative", False),
    "Yeast": Organism("Yeast", None, False),
}

# Former names, laboratory shorthand and WHONET's codes.
_OTHER_NAMES = {
    "Escherichia coli": "eco, ecoli",
    "Klebsiella pneumoniae": "kpn, klebsiella pneumoniae pneumoniae",
    "Klebsiella oxytoca": "kox",
    "Klebsiella aerogenes": "enterobacter aerogenes, e aerogenes",
    "Enterobacter cloacae": "ecl, enterobacter hormaechei",
    "Citrobacter freundii": "cfr",
    "Proteus mirabilis": "pmi",
    "Morganella morganii": "mmo",
    "Salmonella Typhi": "sat, salmonella enterica serovar typhi",
    "Salmonella Paratyphi": "salmonella paratyphi a, salmonella paratyphi b, salmonella paratyphi c",
    "Salmonella enterica": "salmonella enteritidis, salmonella typhimurium",
    "Pseudomonas aeruginosa": "pae",
    "Acinetobacter baumannii": "aba, acinetobacter calcoaceticus baumannii",
    "Haemophilus": "haemophilus not influenzae",
    "Haemophilus influenzae": "hin",
    "Neisseria meningitidis": "nme, meningococcus",
    "Staphylococcus aureus": "sau, mrsa, mssa, staphylococcus aureus coag, staphylococcus aureus coagulase positive, "
    "methicillin resistant staphylococcus aureus, positive for methicillin resistant staphylococcus aureus",
    "Staphylococcus epidermidis": "sep, staph epi",
    "Coagulase-negative staphylococci": "scn, cons, staphylococcus coag neg, staphylococcus coag negative",
    "Streptococcus pneumoniae": "spn, pneumococcus, strep pneumo",
    "Streptococcus pyogenes": "spy, streptococcus a",
    "Streptococcus agalactiae": "sgc, gbs, streptococcus b",
    "Streptococcus anginosus": "streptococcus milleri",
    "Streptococcus gallolyticus": "streptococcus bovis",
    "Viridans streptococci": "svi, s viridans",
    "Enterococcus": "vre, enterococci",
    "Enterococcus faecalis": "efa",
    "Enterococcus faecium": "efm",
    "Corynebacterium": "diphtheroids",
    "Bacillus": "bacillus not anthracis",
    "Micrococcus": "micrococcus stomatococcus",
    "Cutibacterium": "propionibacterium",
    "Cutibacterium acnes": "propionibacterium acnes, p acnes",
    "Clostridioides difficile": "clostridium difficile, c diff",
    "Abiotrophia or Granulicatella": "abiotrophia granulicatella",
    "Non-fermenter": "non fermenter not pseudomonas aeruginosa, non fermenting gram negative rod",
    "Candida albicans": "cal",
    "Candida glabrata": "nakaseomyces glabratus",
    "Yeast": "yeasts, yeast not c albicans",
}
_SHORT = {
    **dict.fromkeys(["staph", "staphylococci"], "staphylococcus"),
    **dict.fromkeys(["strep", "streptococci"], "streptococcus"),
    "hemophilus": "haemophilus",
    "kleb": "klebsiella",
    "coagulase": "coag",
}
_PADDING = """
    sp spp ssp subsp species complex group beta haemolytic hemolytic presumptive presumptively identification esbl
"""
_NO_ORGANISM = re.compile(
    r"cancell?ed|negative|positive|none|sterile|pending|no (significant )?growth( (after|at|in) \d+ \w+)?"
    r"|(mixed|normal) (\w+ )?(flora|growth)|.* (virus|viral antigen)( type \d+)?"
    r"|(anaerobic )?gram (positive|negative|variable)( (rods?|cocc\w+|diplococci|bacill\w+|bacteria))?"
    r"( [si]| \d+| in (pairs|chains|clusters))*"
)


def organism_name(text: str) -> str | None:
    """The name in `ORGANISMS`, or None if the text is unknown, ambiguous or names no organism."""
    text = re.sub(r"#\s*\d+", "", text)  # An isolate's number.
    known = _organisms()
    if name := known.get(_key(text)):
        return name
    # `Corynebacterium species (diphtheroids)` names one organism twice.
    outside, inside = re.sub(r"\(.*\)", " ", text), " ".join(re.findall(r"\((.*)\)", text))
    name = known.get(_key(outside))
    return name if name and name in (known.get(_key(inside)), known.get(_key(f"{name.split()[0]} {inside}"))) else None


def is_no_organism(text: str) -> bool:
    """Whether the text is known to name no bacterium or fungus: no growth, a Gram stain, mixed flora, a virus."""
    return bool(_NO_ORGANISM.fullmatch(" ".join(words(text))))


def _key(name: str) -> tuple[str, ...]:
    return tuple(sorted(_SHORT.get(word, word) for word in words(name) if word not in _PADDING.split()))


@cache
def _organisms() -> dict[tuple[str, ...], str]:
    initialled = defaultdict(list)
    for name, organism in ORGANISMS.items():
        if name.count(" ") == 1 and name.startswith(organism.genus):
            initialled[_key(f"{name[0]} {name.split()[1]}")].append(name)
    # An initial stands for a genus only where one species fits.
    known = {key: names[0] for key, names in initialled.items() if len(names) == 1}
    for name in ORGANISMS:
        known |= {_key(spelling): name for spelling in (name, *_OTHER_NAMES.get(name, "").split(",")) if spelling}
    return known


_GROUP_N = (
    "Pseudomonas aeruginosa, Acinetobacter baumannii, Stenotrophomonas maltophilia, Burkholderia cepacia, "
    "Achromobacter xylosoxidans, Elizabethkingia meningoseptica, Elizabethkingia anophelis"
)
_AMPC = (
    "Enterobacter cloacae, Klebsiella aerogenes, Citrobacter freundii, Serratia marcescens, Hafnia alvei, Morganella, "
    "Providencia rettgeri, Providencia stuartii, Yersinia enterocolitica"
)
_CARBAPENEMASE = (
    "Stenotrophomonas maltophilia, Elizabethkingia meningoseptica, Elizabethkingia anophelis, Chryseobacterium"
)
_AEROBIC_RODS = ", ".join([*_names(_ENTEROBACTERALES, _NON_FERMENTERS), "Non-fermenter"])
# Drugs, and the genera or species that resist them whatever a test says (EUCAST's and CLSI's tables).
_EXPECTED_RESISTANCE = {
    "AMP AMX": f"Klebsiella, Raoultella, Citrobacter koseri, Proteus vulgaris, Proteus penneri, {_AMPC}, {_GROUP_N}, "
    "Aeromonas hydrophila, Aeromonas veronii, Aeromonas caviae, Bacteroides, Burkholderia pseudomallei",
    "AMC": f"{_AMPC}, Pseudomonas aeruginosa, Acinetobacter baumannii, Stenotrophomonas maltophilia",
    "CZO LEX CFR": f"Enterococcus, Listeria monocytogenes, {_AMPC}, {_GROUP_N}",
    "CXM CRO CTX": f"Enterococcus, Listeria monocytogenes, {_GROUP_N}",
    "CAZ FEP": "Enterococcus, Listeria monocytogenes",
    "GEN TOB AMK": "Enterococcus, Streptococcus, Stenotrophomonas maltophilia, Burkholderia cepacia, "
    "Burkholderia pseudomallei, Bacteroides, Clostridium, Salmonella, Shigella",
    "TZP": "Stenotrophomonas maltophilia",
    "MEM IPM": _CARBAPENEMASE,
    "ETP": f"{_CARBAPENEMASE}, {_GROUP_N}",
    "ATM TEM COL PLB": ", ".join(_names(_GRAM_POSITIVE)),
    "PEN PNV OXA CLO FLC CLI TEC LNZ DAP": _AEROBIC_RODS,
    "VAN": f"{_AEROBIC_RODS}, Haemophilus influenzae, Neisseria, Campylobacter, Enterococcus gallinarum, "
    "Enterococcus casseliflavus, Leuconostoc, Pediococcus, Lactobacillus, Erysipelothrix",
    " ".join(DRUGS): "Candida, Cryptococcus, Aspergillus, Yeast",
}
_EUCAST_ONLY = {"TZP CIP": "Burkholderia cepacia"}


@cache
def expected_resistance(organism: str, breakpoints: str | None = None) -> frozenset[str]:
    """The drugs that a name in `ORGANISMS` is expected to resist. The list is not complete."""
    names = {organism, ORGANISMS[organism].genus}
    rules = (_EXPECTED_RESISTANCE | ({} if breakpoints == "clsi" else _EUCAST_ONLY)).items()
    return frozenset(drug for drugs, resistant in rules if names & set(resistant.split(", ")) for drug in drugs.split())


SPECIMEN_KINDS = ("blood", "urine", "respiratory", "csf", "wound", "stool", "other")
# The first kind with a phrase in the text wins, so serology and fluids sent in blood bottles are not blood cultures.
_SPECIMEN_PHRASES = (
    ("other", "serology, immunology, cmv, ebv, lyme, toxo, stem cell, screen, staph aureus swab, infection control"),
    ("csf", "csf, spinal fluid, cerebrospinal, liquor, lcr"),
    ("other", "fluid received, peritoneal, ascites, pleural, joint, synovial, bile, catheter tip, foreign body"),
    ("urine", "urine, urin, urina, urocultura, msu"),
    ("stool", "stool, faeces, feces, faecal, fecal, stuhl, fezes"),
    ("respiratory", "respiratory, sputum, bronchoalveolar, bronchial, bal, tracheal, endotracheal, throat, influenza"),
    ("other", "fluid in, tissue in, marrow, blood product, blood bag, occult, film, malaria, pcr, mortem, postmortem"),
    ("blood", "blood, bloodculture, bcx, blut, blutkultur, sangue, hemocultura"),
    ("wound", "wound, abscess, pus, ulcer, skin, foot, wunde, wundabstrich, ferida"),
    ("other", "other, swab, tissue, fluid, ear, eye, bone"),
)


def specimen_kind(text: str) -> str | None:
    """One of `SPECIMEN_KINDS`, or None if no word of the text is known."""
    padded = re.sub(" sep(sis|tic) screen ", " ", f" {' '.join(words(text))} ")  # That screens for no carriage.
    kinds = (kind for kind, phrases in _SPECIMEN_PHRASES if any(f" {one} " in padded for one in phrases.split(", ")))
    return next(kinds, None)
