"""From a hospital's words for drugs, organisms, routes and the like to the shared names. Nothing is guessed."""

import re
from collections.abc import Callable

from fedward_client.records.source import Source
from fedward_client.tables.cells import MISSING
from fedward_shared.errors import FedwardError
from fedward_shared.vocabulary import organisms
from fedward_shared.vocabulary.drugs import drug_code
from fedward_shared.vocabulary.procedures import PROCEDURE_GROUPS
from fedward_shared.vocabulary.spelling import words

UNKNOWN = "?"
OTHER = "other"
_NO_GROWTH = re.compile(
    r"(cultur[ea] |kultur )?(neg(ativ[eao]?)?|steril(e)?|esteril)( (for|after|at|to date)\b.*)?|none|ng|ngtd|nsg"
    r"|not (detected|isolated)|no organisms?|(no|kein[a-z]*|sem|nao houve|ausencia de) (?!\d)([a-z]+ ){0,5}"
    r"([a-z]*(growth|wachstum|nachweis|crescimento)\b.*|(isolated|detected|grown|nachgewiesen)( (after|at|in) \d.*)?)"
)
# It must come first, since in "Gram positive cocci, identification pending" something grew.
_NO_RESULT = re.compile(
    r"((test|culture|results?|specimen|sample|order|befund) )?"
    r"(cancell?ed|pending|rejected|in progress|to follow|not (done|performed|processed)|storniert|folgt|cancelado)\b.*"
)

SPELLINGS: dict[str, dict[str | None, str]] = {
    "sex": {
        "female": "f, w, woman, weiblich, feminino",
        "male": "m, man, mannlich, maennlich, masculino",
        None: "u, unknown, other, x, d, divers",
    },
    "kind": {
        "hospital": "inpatient, admission",
        "emergency": "ed, er, emergency department",
        "icu": "intensive care, intensive care unit, critical care, uti",
        "ward": "",
    },
    "route": {
        "intravenous": "iv, i v, ev, iv drip, iv bolus, iv push, iv infusion, ivpb, infusion, intravenos, intravenosa",
        "intramuscular": "im, i m, intramuskular",
        "oral": "po, p o, vo, per os, by mouth, po ng, ng, enteral, nasogastric",
        OTHER: "topical, tp, inhaled, inhalation, ih, neb, rectal, pr, vaginal, vg, subcutaneous, sc, intraperitoneal, "
        "ip, ophthalmic, both eyes, left eye, right eye, left ear, right ear, both ears, "
        "ou, os, od, otic, nasal, nu, lock, dwell",
    },
    "result": {
        "S": "susceptible, sensitive, sensibel, sensivel, sdd, susceptible dose dependent",
        "I": "intermediate, ind, intermediar, intermediario, susceptible increased exposure",
        "R": "resistant, resistent, resistente, ns, non susceptible, nonsusceptible, not susceptible",
    },
    "edition": {
        "icd-10": "icd10, icd 10 who, cid 10",
        "icd-10-cm": "icd10cm, icd10 cm",
        "icd-10-gm": "icd10gm, icd10 gm",
        "icd-9-cm": "icd9cm, icd9 cm, icd 9, icd9, 9",
    },
    "decision": {"stop": "stopped", "change": "changed, switch", "continue": "continued, no change"},
    "group": dict.fromkeys(PROCEDURE_GROUPS, ""),
}


def _key(text: str) -> str:
    return " ".join(words(text))


def _listed(names: dict[str | None, str]) -> Callable[[str], str | None]:
    known = {_key(one): name for name, more in names.items() for one in [name or "", *more.split(", ")] if one}
    return lambda text: known.get(_key(text).removesuffix(" route").removesuffix(" use"), UNKNOWN)


def is_no_result(text: str) -> bool:
    """Whether what stands in an organism's place is neither positive nor negative."""
    return bool(_NO_RESULT.fullmatch(_key(text)))


def _organism(text: str) -> str | None:
    """A Gram stain or mixed flora names no organism, but something grew."""
    if _NO_GROWTH.fullmatch(_key(text)):
        return None
    return organisms.organism_name(text) or (OTHER if text == OTHER or organisms.is_no_organism(text) else UNKNOWN)


_SHARED: dict[str, Callable[[str], str | None]] = {column: _listed(names) for column, names in SPELLINGS.items()} | {
    "drug": lambda text: drug_code(text) or UNKNOWN,
    "organism": _organism,
    "specimen": lambda text: organisms.specimen_kind(text) or UNKNOWN,
}


class Names:
    """A source's own `names` come first, whatever their letter case."""

    def __init__(self, source: Source) -> None:
        self._own: dict[tuple[str, str], str | None] = {}
        problems = []
        for column, names in source.names.items():
            for local, name in names.items():
                self._own[column, local.casefold()] = shared = _SHARED[column](name) if name else None
                if shared is UNKNOWN:
                    choices = ", ".join(filter(None, SPELLINGS.get(column, ())))
                    remedy = f"Use one of: {choices}." if choices else "Write its usual English name, or null."
                    problems.append(f"names.{column}.{local}: '{name}' is not a shared name. {remedy}")
        if problems:
            raise FedwardError(*problems)
        self._seen = dict(self._own)

    def of(self, column: str, text: str) -> str | None:
        """Return the shared name, None where the text is blank or known to name nothing, or UNKNOWN."""
        if (column, text) not in self._seen:
            blank = text.casefold() in MISSING
            self._seen[column, text] = self.own(column, text, None if blank else _SHARED[column](text))
        return self._seen[column, text]

    def own(self, column: str, text: str, otherwise: str | None) -> str | None:
        return self._own.get((column, text.casefold()), otherwise)
