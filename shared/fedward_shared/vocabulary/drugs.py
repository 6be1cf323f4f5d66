"""Antibacterials, by WHONET code."""

import re
from functools import cache
from typing import NamedTuple

from fedward_shared.vocabulary.spelling import words

LONG_TERM = "long_term"  # The class of drugs for tuberculosis, and for opportunistic infections in HIV.


class Drug(NamedTuple):
    """`aware` is access, watch or reserve (WHO, 2023), or None for an unlisted drug. `atc` is for systemic use."""

    name: str
    atc: str | None
    drug_class: str
    aware: str | None
    systemic: bool = True


DRUGS = {
    "PEN": Drug("benzylpenicillin", "J01CE01", "penicillin", "access"),
    "PNV": Drug("phenoxymethylpenicillin", "J01CE02", "penicillin", "access"),
    "AMP": Drug("ampicillin", "J01CA01", "penicillin", "access"),
    "AMX": Drug("amoxicillin", "J01CA04", "penicillin", "access"),
    "PME": Drug("pivmecillinam", "J01CA08", "penicillin", "access"),
    "MEC": Drug("mecillinam", "J01CA11", "penicillin", "access"),
    "PIP": Drug("piperacillin", "J01CA12", "penicillin", "watch"),
    "TEM": Drug("temocillin", "J01CA17", "penicillin", "watch"),
    "DIC": Drug("dicloxacillin", "J01CF01", "penicillin", "access"),
    "CLO": Drug("cloxacillin", "J01CF02", "penicillin", "access"),
    "OXA": Drug("oxacillin", "J01CF04", "penicillin", "access"),
    "FLC": Drug("flucloxacillin", "J01CF05", "penicillin", "access"),
    "NAF": Drug("nafcillin", "J01CF06", "penicillin", "access"),
    "SAM": Drug("ampicillin/sulbactam", "J01CR01", "penicillin_with_inhibitor", "access"),
    "AMC": Drug("amoxicillin/clavulanate", "J01CR02", "penicillin_with_inhibitor", "access"),
    "TZP": Drug("piperacillin/tazobactam", "J01CR05", "penicillin_with_inhibitor", "watch"),
    "LEX": Drug("cefalexin", "J01DB01", "cephalosporin_1", "access"),
    "CZO": Drug("cefazolin", "J01DB04", "cephalosporin_1", "access"),
    "CFR": Drug("cefadroxil", "J01DB05", "cephalosporin_1", "access"),
    "FOX": Drug("cefoxitin", "J01DC01", "cephalosporin_2", "watch"),
    "CXM": Drug("cefuroxime", "J01DC02", "cephalosporin_2", "watch"),
    "CEC": Drug("cefaclor", "J01DC04", "cephalosporin_2", "watch"),
    "CTX": Drug("cefotaxime", "J01DD01", "cephalosporin_3", "watch"),
    "CAZ": Drug("ceftazidime", "J01DD02", "cephalosporin_3", "watch"),
    "CRO": Drug("ceftriaxone", "J01DD04", "cephalosporin_3", "watch"),
    "CFM": Drug("cefixime", "J01DD08", "cephalosporin_3", "watch"),
    "CPD": Drug("cefpodoxime", "J01DD13", "cephalosporin_3", "watch"),
    "CDR": Drug("cefdinir", "J01DD15", "cephalosporin_3", "watch"),
    "CZA": Drug("ceftazidime/avibactam", "J01DD52", "cephalosporin_3", "reserve"),
    "FEP": Drug("cefepime", "J01DE01", "cephalosporin_4", "watch"),
    "CPT": Drug("ceftaroline", "J01DI02", "cephalosporin_other", "reserve"),
    "FDC": Drug("cefiderocol", "J01DI04", "cephalosporin_other", "reserve"),
    "CZT": Drug("ceftolozane/tazobactam", "J01DI54", "cephalosporin_other", "reserve"),
    "ATM": Drug("aztreonam", "J01DF01", "monobactam", "reserve"),
    "MEM": Drug("meropenem", "J01DH02", "carbapenem", "watch"),
    "ETP": Drug("ertapenem", "J01DH03", "carbapenem", "watch"),
    "IPM": Drug("imipenem/cilastatin", "J01DH51", "carbapenem", "watch"),
    "TOB": Drug("tobramycin", "J01GB01", "aminoglycoside", "watch"),
    "GEN": Drug("gentamicin", "J01GB03", "aminoglycoside", "access"),
    "AMK": Drug("amikacin", "J01GB06", "aminoglycoside", "access"),
    "OFX": Drug("ofloxacin", "J01MA01", "fluoroquinolone", "watch"),
    "CIP": Drug("ciprofloxacin", "J01MA02", "fluoroquinolone", "watch"),
    "NOR": Drug("norfloxacin", "J01MA06", "fluoroquinolone", "watch"),
    "LVX": Drug("levofloxacin", "J01MA12", "fluoroquinolone", "watch"),
    "MFX": Drug("moxifloxacin", "J01MA14", "fluoroquinolone", "watch"),
    "ERY": Drug("erythromycin", "J01FA01", "macrolide", "watch"),
    "CLR": Drug("clarithromycin", "J01FA09", "macrolide", "watch"),
    "AZM": Drug("azithromycin", "J01FA10", "macrolide", "watch"),
    "CLI": Drug("clindamycin", "J01FF01", "lincosamide", "access"),
    "VAN": Drug("vancomycin", "J01XA01", "glycopeptide", "watch"),
    "TEC": Drug("teicoplanin", "J01XA02", "glycopeptide", "watch"),
    "DOX": Drug("doxycycline", "J01AA02", "tetracycline", "access"),
    "TCY": Drug("tetracycline", "J01AA07", "tetracycline", "access"),
    "MNO": Drug("minocycline", "J01AA08", "tetracycline", "watch"),
    "TGC": Drug("tigecycline", "J01AA12", "tetracycline", "reserve"),
    "TMP": Drug("trimethoprim", "J01EA01", "antifolate", "access"),
    "SXT": Drug("trimethoprim/sulfamethoxazole", "J01EE01", "antifolate", "access"),
    "MTR": Drug("metronidazole", "J01XD01", "nitroimidazole", "access"),
    "COL": Drug("colistin", "J01XB01", "polymyxin", "reserve"),
    "PLB": Drug("polymyxin B", "J01XB02", "polymyxin", "reserve"),
    "LNZ": Drug("linezolid", "J01XX08", "oxazolidinone", "reserve"),
    "DAP": Drug("daptomycin", "J01XX09", "lipopeptide", "reserve"),
    "RIF": Drug("rifampicin", "J04AB02", "rifamycin", "watch"),
    "CHL": Drug("chloramphenicol", "J01BA01", "other", "access"),
    "FUS": Drug("fusidic acid", "J01XC01", "other", "watch"),
    "NIT": Drug("nitrofurantoin", "J01XE01", "other", "access"),
    "FOS": Drug("fosfomycin", "J01XX01", "other", "reserve"),
    "INH": Drug("isoniazid", "J04AC01", LONG_TERM, None),
    "PZA": Drug("pyrazinamide", "J04AK01", LONG_TERM, None),
    "ETH": Drug("ethambutol", "J04AK02", LONG_TERM, None),
    "RIB": Drug("rifabutin", "J04AB04", LONG_TERM, "watch"),
    "DPS": Drug("dapsone", "J04BA02", LONG_TERM, None),
    "SDI": Drug("sulfadiazine", "J01EC02", LONG_TERM, "access"),
    # These act in the gut or on the skin.
    "NEO": Drug("neomycin", "A07AA01", "aminoglycoside", "watch", systemic=False),
    "RFX": Drug("rifaximin", "A07AA11", "rifamycin", "watch", systemic=False),
    "FDX": Drug("fidaxomicin", "A07AA12", "macrolide", "watch", systemic=False),
    "MUP": Drug("mupirocin", "D06AX09", "other", None, systemic=False),
    # A laboratory's test for synergy, which says nothing about gentamicin as a lone drug.
    "GEH": Drug("gentamicin high", None, "aminoglycoside", None, systemic=False),
}

_OTHER_NAMES = {
    "PEN": "penicillin g, pen g, benzyl penicillin, benzilpenicilina",
    "PNV": "penicillin v, penicillin vk, pen v, pen vk",
    "AMX": "amox, amoxil",
    "FLC": "fluclox, floxacillin",
    "SAM": "amp sulbactam, amp sul, ampi sulbactam, unasyn, unacid",
    "AMC": "amoxicillin clavulanic, amoxicillin clavulansaure, amoxicillin clav, amox clav, co amoxiclav, amoxiclav, "
    "coamoxiclav, augmentin",
    "TZP": "piperacillin tazo, piperacillin taz, pip tazo, pip taz, piptazo, piptaz, zosyn, tazocin, tazobac",
    "LEX": "keflex",
    "CZO": "ancef",
    "CRO": "rocephin",
    "MEM": "merrem, meronem",
    "ETP": "invanz",
    "IPM": "imipenem, primaxin",
    "GEN": "gent",
    "GEH": "gentamicin high level, gentamicin synergy, gentamicin hl",
    "CIP": "cipro",
    "LVX": "levaquin",
    "AZM": "zithromax",
    "CLI": "clinda",
    "VAN": "vanco, vancocin",
    "DOX": "doxy",
    "SXT": "trimethoprim sulfa, trimethoprim sulfameth, trimeth sulfa, tmp smx, tmp smz, co trimoxazole, "
    "cotrimoxazole, bactrim, septra, septrin",
    "MTR": "flagyl, p01ab01",
    "COL": "colistimethate, polymyxin e",
    "LNZ": "zyvox",
    "DAP": "cubicin",
    "RIF": "rifampin",
    "INH": "rifampicin isoniazid, rifampicin isoniazid pyrazinamide, rifampicin isoniazid pyrazinamide ethambutol, "
    "rifinah, rifater, voractiv",
    "FUS": "fusidate",
    "NIT": "macrobid, macrodantin",
}
# The forms that tell a route. Local ones come first, as in `oral gel`.
_FORMS = {
    "other": "eye ear ophth ophthalmic otic nasal topical oint ointment cream gel drops enema",
    "oral": "po oral tab tabs tablet tablets cap caps capsule capsules chewable syrup",
}
# Salts, other forms and diluents: words that leave the drug what it is.
_PADDING = """
    sodium sodico natrium disodium potassium hcl hydrochloride sulfate phosphate hyclate monohyd monohydrate trihydrate
    macrocrystals lactobionate ethylsuccinate stearate succinate proxetil axetil fosamil trometamol tromethamine acid
    iv im intravenous inj injection injectable infusion premix vial powder liquid susp suspension soln solution ds ss er
    xr extended release nf in for and with dextrose na nacl
"""
# A strength, or a route written with dots. A bare number stays, since `Gentamicin 500` may be the synergy test.
_AMOUNT = re.compile(
    r"(?<![a-z\d])\d[\d.,/-]*\s*(%|(mg|g|gm|grams?|ml|iu|units?|unt|mu)\b)(\s*/\s*ml\b)?|\b(i\.[vm]|p\.o)\b", re.I
)


def is_systemic(code: str, route: str | None) -> bool:
    """Whether a drug reaches the blood by this route. One with no route recorded is taken to."""
    stays_in_gut = route == "oral" and (code == "VAN" or DRUGS[code].drug_class in ("aminoglycoside", "polymyxin"))
    return DRUGS[code].systemic and route != "other" and not stays_in_gut


def form_route(text: str) -> str | None:
    """The route that a product's name gives away, as `Erythromycin 0.5% Ophth Oint` does."""
    return next((route for route, forms in _FORMS.items() if set(forms.split()) & set(words(text))), None)


def aware_group(code: str, route: str | None) -> str | None:
    return {("MNO", "intravenous"): "reserve", ("FOS", "oral"): "watch"}.get((code, route or ""), DRUGS[code].aware)


def drug_code(text: str) -> str | None:
    """The WHONET code for a name, brand, WHONET code or ATC code. None if any word of it is unknown.

    Only the drug is read: eye drops give the same code as tablets, so systemic use must be told from the route.
    """
    if text.strip().upper() in DRUGS:
        return text.strip().upper()
    name = _AMOUNT.sub(" ", text)
    # `Metronidazole (Flagyl)` names one drug twice.
    codes = {_codes().get(key) for part in re.split(r"[()\[\]]", name) if (key := _key(part))}
    return _codes().get(_key(name)) or (codes.pop() if len(codes) == 1 else None)


def _stem(word: str) -> str:
    """Undo what differs between languages and pharmacopoeias: cephalexin, gentamycin, amoxicilina, ceftriaxon."""
    if len(word) < 6:
        return word
    for spelling, plain in (("ph", "f"), ("th", "t"), ("y", "i"), ("ll", "l")):
        word = word.replace(spelling, plain)
    return re.sub("[aeo]$", "", word)


_PADDING_STEMS = frozenset(map(_stem, " ".join([_PADDING, *_FORMS.values()]).split()))


def _key(name: str) -> tuple[str, ...]:
    return tuple(sorted(stem for stem in map(_stem, words(name)) if stem not in _PADDING_STEMS))


@cache
def _codes() -> dict[tuple[str, ...], str]:
    return {
        _key(name): code
        for code, drug in DRUGS.items()
        for name in (drug.name, drug.atc, *_OTHER_NAMES.get(code, "").split(","))
        if name
    }
