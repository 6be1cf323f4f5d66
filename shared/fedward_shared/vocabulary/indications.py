"""Why an antibacterial was ordered, from the order's words or ICD codes, in groups that all hospitals share."""

import re
from functools import lru_cache
from typing import NamedTuple

from fedward_shared.vocabulary.diagnoses import FOCI, diagnosis_groups
from fedward_shared.vocabulary.spelling import bare_code, prefixes, words

# `sepsis` has no source named. `long_term` is tuberculosis, or an opportunistic infection in HIV.
INDICATIONS = (*FOCI, "sepsis", "prophylaxis", "long_term", "unknown")

# In English, German and Portuguese, without accents. A star stands for any letters. A group's own name counts too.
_WORDS = {
    "lungs": "*pneumoni*, cap, hap, vap, hcap, lrti, lower respiratory, respiratory, chest, lung*, pulmon*, bronch*, "
    "bronq*, copd, iecopd, empyema, aspiration, atemweg*, pneumogen*",
    "urogenital": "uti, cauti, urin*, urosep*, pyelo*, pielo*, cystitis, zystitis, cistite, prostatit*, epididym*, "
    "orchitis, pid, pelvic inflammatory, endometrit*, chorioamnion*, harnweg*, hwi, itu",
    "gastrointestinal": "*abdom*, peritonit*, appendi*, apendic*, divertic*, divertik*, *colitis, colite, "
    "gastroenterit*, difficile, c diff, bowel, pancreatit*, pankreatit*",
    "prosthesis": "prosthe*, prothes*, protese, pji, implant*, device, graft, shunt",
    "skin": "cellulitis, celulite, erysipel*, erisipela, ssti, soft tissue, wound, wund*, ferida, surgical site, "
    "fasciitis, diabetic foot, mastitis, phlegmone, weichteil*, haut*, pele",
    "bile": "cholang*, colang*, cholecyst*, cholezyst*, colecist*, biliar*, gallbladder, galle*",
    "brain": "*mening*, *encephalit*, *enzephalit*, *encefalit*, ventriculit*, cns, cerebral, intracranial",
    "bone": "osteomyel*, osteomiel*, septic arthritis, artrite septica, *discitis, *diszitis, joint, knochen*",
    "heart": "endocardit*, endokardit*, pericardit*, perikardit*",
    "vessels": "line infection, line sepsis, line related, central line, clabsi, crbsi, cvc, picc, *phlebitis, zvk",
    "liver": "liver abscess, hepatic abscess, leberabszess, abscesso hepatico",
    "ear_nose_throat": "ent, otitis, otite, sinusit*, tonsillitis, amigdalite, pharyngitis, faringite, mastoidit*, "
    "epiglottitis, quinsy, urti, upper respiratory",
    "oesophagus": "oesophag*, esophag*, osophag*, esofag*, mediastinit*",
    "oral": "dental, tooth, odontogen*, parotit*",
    "spleen": "splenic abscess, milzabszess",
    "eye": "endophthalmitis, keratitis, orbital, periorbital",
    "sepsis": "*sepsis, *sepse, septic shock, ^septic$, septicaemia, septicemia, septisch*, choque septico, "
    "bacteraemia, bacteremia, bakteriamie, bloodstream, bsi",
    "prophylaxis": "*prophyla*, profila*, ppx, preop*, pre op*, periop*, peri op*",
    "long_term": "tb, tbc, *tuberculos*, *tuberkulos*, ltbi, pcp, pjp, pneumocyst*, pneumocist*, toxoplasm*, "
    "cryptosporid*, mycobacteri*, mac, hiv prophylaxis, aids prophylaxis",
}
# Words that name a route or the reason for a drug's choice as often as a focus, unless they stand alone.
_ONLY_ALONE = ("oral", "heart", "liver")
_CODES = {
    "long_term": prefixes("A15-A19 A31 B20-B24 B58 B59 A072 010-018 031 042 130 1363"),
    "prophylaxis": prefixes("Z292 Z792"),
    # Which of these means sepsis depends on the edition, but as the reason for an antibacterial each does.
    "sepsis": prefixes("R572 R651 R652"),
}
_ICD_10 = re.compile(r"\b[A-Z]\d\d(?:\.?\d{1,2})?\b", re.I)
_ICD_9 = re.compile(r"\d{3}\.?\d{0,2}")
_DENIED = re.compile(r"\b(no|not|without|despite|kein\w*|ohne|trotz|sem|apesar)\b[^.,;:()\n-]*", re.I)
# Tuberculosis that is in doubt, or a code for HIV itself, does not make the treatment of another infection long-term.
_ASIDE = re.compile(r"\?|\b(r/o|ruled? out|exclu\w+|negativ\w*|unlikely|ausgeschlossen|B2[0-4](\.?\d)?)\b", re.I)


def _pattern(group: str) -> re.Pattern[str]:
    name = group.replace("_", " ")
    listed = [*_WORDS[group].split(", "), f"^{name}$" if group in _ONLY_ALONE else name]
    return re.compile(rf"\b({'|'.join(listed).replace('*', '[a-z]*')})\b")


_PATTERNS = {group: _pattern(group) for group in _WORDS}


class Indication(NamedTuple):
    group: str  # One of `INDICATIONS`.
    sepsis: bool  # Whether it names sepsis, with or without a focus.


@lru_cache(1 << 16)
def indication(text: str | None) -> Indication:
    """Read an order's indication. Of several foci the first named counts, and words after a denial do not."""
    text = (text or "").strip()
    plain = " ".join(words(_DENIED.sub(" ", text)))
    places = {group: found.start() for group, pattern in _PATTERNS.items() if (found := pattern.search(plain))}
    coded = [(text, "icd-9-cm")] if _ICD_9.fullmatch(text) else [(code, "icd-10") for code in _ICD_10.findall(text)]
    named = [group for code, edition in coded for group in _coded(code, edition)] + sorted(
        places, key=places.__getitem__
    )
    if _ASIDE.search(text):
        named = [group for group in named if group != "long_term"] or named
    ranked = [*(group for group in ("long_term", "prophylaxis") if group in named), *filter(FOCI.__contains__, named)]
    sepsis = "sepsis" in named
    return Indication(ranked[0] if ranked else "sepsis" if sepsis else "unknown", sepsis)


def _coded(code: str, edition: str) -> set[str]:
    own = {group for group, starts in _CODES.items() if bare_code(code).startswith(starts)}
    return own | diagnosis_groups(code, edition)
