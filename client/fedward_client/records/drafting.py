"""A first site.yaml for an export: the shipped source that fits it, or queries guessed from its files' headers."""

import glob
import os
import re
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from pathlib import Path

from fedward_client.records.checking import comment, quoted
from fedward_client.records.inputs import (
    DATA_SUFFIXES,
    FILENAME,
    Stage,
    find_files,
    identifier,
    literal,
    suffix,
    view_of,
)
from fedward_client.records.source import SHIPPED, Input, Source, shipped_sources
from fedward_client.records.suggestions import suggest_concept
from fedward_shared.errors import FedwardError
from fedward_shared.vocabulary.concepts import CONCEPTS
from fedward_shared.vocabulary.spelling import words

_WHEN = "(date)?(time|date|dt|ts|at|on|am|datum|zeit(punkt)?)?"
_OF = "(hosp(ital)?|order|specime?n)?"
# For each column of a table, the headers that may hold it, likeliest first, in lower case and without spaces.
_HEADERS = {
    "patient": ["(patient|pat|subject|person|paciente)(en)?(id|nr|no|number|key)?|mrn|pid", "id"],
    "time": [
        f"{_OF}(chart|collect(ed|ion)?|drawn?|sampled?|taken|measured|observ(ed|ation)|obs|event|(ent|ab)nahme){_WHEN}",
        f"{_OF}(start(ed)?|beginn?|admit(ted)?|adm(ission|sn)|aufnahme|written|note|diagnosis|review(ed)?){_WHEN}",
        "(date)?time(stamp)?|zeit(punkt)?|date|datum|when|datahora|from|von|intime",
        f"(recorded|charted|performed){_WHEN}",
    ],
    "known": [
        f"(known|store|report(ed)?|resulted|issued|verified|released|befund){_WHEN}|result(date|time|dt)+",
        f"(changed|modified|updated|geandert){_WHEN}",
    ],
    # Only a prescription is known from its order. A result is not.
    "ordered": [f"ordered{_WHEN}|order(date|time|dt)+"],
    "end": [f"{_OF}(end|stop(ped)?|disch(arged?)?|entlassung|ende){_WHEN}|until|to|bis|outtime"],
    "planned_end": ["(planned|intended|geplantes)(end|stop|ende)(date|time)*"],
    "stay": ["(stay|hadm|admission|encounter|visit|fall)(id|nr|no|number)|stay|encounter"],
    "ward": ["(ward|careunit|station|department)(name)?"],
    "bed": ["bed(no|nr|number)?|bett|leito"],
    "given": [f"(given|administered|admin|gabe){_WHEN}"],
    "prescription": ["(prescription|order|rx|verordnungs?)(id|nr|no|number)|prescription"],
    "decision": ["(review)?decision|recommendation|empfehlung"],
    "indication": ["indication|indikation|reason"],
    "isolate": ["(isolate?)(id|nr|no|num|number)?"],
    "sex": ["sex|gender|geschlecht|sexo"],
    "birth": ["(dateof)?birth(date)?|dob|geburtsdatum"],
    "death": ["(dateof)?death(date)?|dod"],
    "age": ["age(years)?|alter|idade"],
    "code": [
        "(test|item|lab|analyte?|loinc|parameter)?(code|id)(?<!^id)|loinc|kurzel",
        "(test|analyte?|parameter|item|component)(name)?",
        "label|description|bezeichnung",
    ],
    "label": ["label|description|(test|item|analyte?|parameter)name|bezeichnung"],
    "value": ["(result|numeric|ord)?value|wert|valor", "result|ergebnis|resultado|valuenum"],
    "unit": ["(result|value|reference)?(units?|uom)|einheit|unidade"],
    "status": ["(result)?status"],
    "drug": [
        "(drug|medication|antibiotic|ab|agent)(name)?|medikament|wirkstoff|antibiotikum",
        "(medicine|product|substance)(name)?|praparat|arzneimittel|medicamento",
    ],
    "route": ["route|applikation|via"],
    "dose": ["dose|dosis"],
    "dose_unit": ["doseunit|dosiseinheit", "unit|einheit"],
    "culture": ["(culture|specimen|sample|accession|auftrags?)(id|nr|no|number)"],
    "specimen": ["(specimen|sample)(type)?|material"],
    "organism": ["(organism|pathogen|org)(name)?|erreger|keim"],
    "result": ["interpretation|sir|susceptibility|result|bewertung|ergebnis"],
    "icd": ["(icd|cid|diagnosis)(9|10)?(code)?|diagnose"],
    "procedure": ["(procedure|ops)(code)?"],
    "text": ["(note)?text|note"],
}
# The columns that mark a file as holding a table, and those that are taken if they are there.
_TABLES = {
    "patients": ("", "sex birth death age"),
    "stays": ("time end", "stay ward bed kind"),
    "observations": ("time code value", "known unit label status"),
    "prescriptions": (
        "time drug",
        "prescription known ordered end planned_end stay route dose dose_unit indication status",
    ),
    "doses": ("given drug", "prescription route dose dose_unit status"),
    "cultures": ("time specimen organism", "known culture isolate status"),
    "susceptibilities": ("time organism drug result", "known culture isolate status"),
    "diagnoses": ("icd", "time known stay"),
    "procedures": ("time procedure", "known stay"),
    "notes": ("time text", "known"),
    "reviews": ("time decision", "prescription"),
}
_HALVES = [("date", "time"), ("datum", "zeit"), ("datum", "uhrzeit"), ("data", "hora")]
_RENAMED = {"icd": "code", "procedure": "code", "given": "time"}
# What a file's name says of its stays.
_KINDS = {
    "icu": "icu|intensiv[a-z]*|uti",
    "emergency": "ed|emergency",
    "ward": "transfers?|wards?|movements?|bewegungen",
}
# Lines, isolation and much else have a start and an end too, so a file's name or those headers must speak of a stay.
_STAY = r"(?i)adm(it|iss|sn)|disch|stay|encounter|visit|intime|\badt\b|aufnahme|aufenthalt|\bf.lle?\b|internac"
_UNLESS = {
    "stays": {"drug", "value", "procedure"},
    "prescriptions": {"organism", "given", "decision"},
}
_SETTINGS = """
# Where times without a zone were written. Without it they are read as they stand, and clock changes go unseen.
# time_zone: Europe/Vienna

# Where a row does not say when it became known, it is known this long after it happened. These are the defaults.
# delay_hours: {laboratory: 1, cultures: 72, susceptibilities: 72}

# How the laboratory means the result I: susceptible (eucast, from 2019 on) or not (clsi). Without it, I is unknown.
# breakpoints: eucast

# Say so if de-identification has moved each patient's dates.
# shifted_dates: true

# The edition of diagnoses that state none: icd-10, icd-10-cm, icd-10-gm or icd-9-cm.
# options: {icd_edition: icd-10}

# `fedward site check FOLDER --out codes.yaml` writes the codes, units and names that are not mapped yet.
# include: codes.yaml
"""


def draft_source(export: Path, folder: Path) -> str:
    """Return the text of a site.yaml that is to lie in `folder`."""
    export = export.resolve()
    if not export.exists():
        raise FedwardError(f"{export}: there is no such folder. Check the path.")
    inside = export.is_relative_to(folder.resolve())
    path = f"path: {quoted(os.path.relpath(export, folder.resolve()) if inside else str(export))}"
    with tempfile.TemporaryDirectory(prefix="fedward-") as scratch:
        stage = Stage(Path(scratch))
        fits = {name: _fit(Source.read(SHIPPED / f"{name}.yaml"), export, stage) for name in shipped_sources()}
        best = max(fits, key=fits.__getitem__)
        lines = [f"source: {best}", path] if fits[best] else [path, *_guessed(export, stage)]
    title = "# A draft of this hospital's source. Read it through, then run `fedward site check` on its folder."
    return "\n".join([title, "format: 1", *lines, _SETTINGS])


def _fit(source: Source, export: Path, stage: Stage) -> int:
    """Return how many of a shipped source's inputs the export has, or 0 if it lacks a file or column that is needed."""
    found = find_files(source.model_copy(update={"path": export}))
    for name, entry in source.inputs.items():
        if entry and (found[name] or not entry.optional):
            try:
                view_of(entry, stage.pieces(entry, found[name][:1]))
            except FedwardError:
                return 0
            if not found[name]:
                return 0
    return sum(map(bool, found.values()))


def _guessed(export: Path, stage: Stage) -> list[str]:
    root, groups = export if export.is_dir() else export.parent, defaultdict(list)
    for file in sorted(export.rglob("*")) if export.is_dir() else [export]:
        name = file.relative_to(root).as_posix()
        if file.is_file() and suffix(file) in (*DATA_SUFFIXES, ".txt") and not re.search(r"(^|/)(\.|~\$)", name):
            # Files that differ only in a number are parts of one.
            groups[re.sub(r"\d+", "*", glob.escape(name))].append(file)
    if not groups:
        raise FedwardError(f"{export}: there are no CSV, Parquet, NDJSON or xlsx files here. Check the path.")
    inputs, queries, codes, taken = ["", "inputs:"], defaultdict(list), dict[str, str](), set()
    for pattern, files in groups.items():
        name = "_".join(words(pattern.partition(".")[0])) or "files"
        while name in taken:
            name += "_"
        taken.add(name)
        try:
            columns = [own for own in stage.pieces(Input(), files[:1])[0].columns if own and own != FILENAME]
        except FedwardError as error:
            inputs.append(f"  {comment(str(error))}")
            continue
        if any(re.search(r"\d[-./]\d\d?[-./]\d|^\d+$", own) for own in columns):
            inputs.append(f"  {comment(f'Not used, since its first line seems to be a row, not a header: {pattern}')}")
            continue
        roles = _roles(columns)
        for kind, names in _KINDS.items():
            if re.search(f"(^|_)({names})(_|stays?|$)", name):
                roles.setdefault("kind", literal(kind))
        if roles.get("kind") == "'ward'" and "ward" in roles:
            roles["kind"] = f"CASE WHEN regexp_matches({roles['ward']}, '(?i)icu|intensiv') THEN 'icu' ELSE 'ward' END"
        found = _queries(name, roles, columns, codes)
        inputs.append(f"  {comment(('' if found else 'Not used yet. ') + 'Columns: ' + ', '.join(columns))}")
        inputs.append(f"  {'' if found else '# '}{quoted(name)}: {quoted(pattern)}")
        for table, query in found.items():
            queries[table].append(query)
    tables = ["", "# One query a table, guessed from the headers. `time` is when a fact happened, and `known` when it"]
    tables += ["# could first be seen.", "tables:"]
    for table, (marks, others) in _TABLES.items():
        if table in queries:
            tables += [f"  {table}: |", "    " + "\n    UNION ALL BY NAME\n    ".join(queries[table])]
        else:
            columns = [_RENAMED.get(role, role) for role in f"patient {marks} {others}".split()]
            tables.append(f"  # {table}: SELECT {', '.join(f'... AS {column}' for column in columns[:4])} FROM ...")
    if codes:
        tables += ["", "# These columns state no unit, so check each.", "codes:"]
        tables += [
            f"  {quoted(code)}: {{concept: {name}, unit: {quoted(CONCEPTS[name].unit)}}}"
            for code, name in codes.items()
        ]
    return inputs + tables


def _roles(columns: Sequence[str]) -> dict[str, str]:
    """Return SQL for each column of a table that the headers seem to hold."""
    keys, roles = {"".join(words(name)): name for name in reversed(columns) if name.isprintable()}, {}
    cells = {key: identifier(name) for key, name in reversed(keys.items())}
    # AdmitDate and AdmitTime are two halves of one moment.
    for key, (day, hour) in product(keys, _HALVES):
        if key.endswith(day) and (other := key.removesuffix(day) + hour) in keys:
            cells[key] = cells[other] = f"concat_ws(' ', {identifier(keys[key])}, {identifier(keys[other])})"
    for role, patterns in _HEADERS.items():
        if found := [sql for pattern in patterns for key, sql in cells.items() if re.fullmatch(pattern, key)]:
            roles[role] = found[0]
    return roles


def _queries(view: str, roles: dict[str, str], columns: Sequence[str], codes: dict[str, str]) -> dict[str, str]:
    """Return a query for each table that one input seems to hold, and add to `codes` its columns of measurements."""

    def select(*wanted: str) -> str:
        named = [f"{roles[role]} AS {_RENAMED.get(role, role)}" for role in wanted if role in roles]
        return f"SELECT {', '.join(named)}".replace(" AS end", ' AS "end"')

    if "patient" not in roles:
        return {}
    queries = {}
    for table, (marks, others) in _TABLES.items():
        marked = set(marks.split()) <= set(roles) if marks else set(others.split()) & set(roles)
        if marked and not _UNLESS.get(table, set()) & set(roles):
            queries[table] = f"{select('patient', *marks.split(), *others.split())} FROM {identifier(view)}"
    if "stays" in queries and not ({"kind", "ward"} & set(roles) or re.search(_STAY, f"{view} {roles['time']}")):
        del queries["stays"]
    if "susceptibilities" in queries:
        queries["susceptibilities"] += f" WHERE {roles['drug']} IS NOT NULL"
    spare = [name for name in columns if identifier(name) not in roles.values() and name.isprintable()]
    wide = {name: concept for name in spare if (concept := suggest_concept(name, "", "", CONCEPTS))}
    if wide and "time" in roles and "observations" not in queries:
        codes |= wide
        cells = ", ".join(f"{identifier(name)}::VARCHAR AS {identifier(name)}" for name in wide)
        inner = f"({select('patient', 'time', 'known')}, {cells} FROM {identifier(view)})"
        queries["observations"] = (
            f"SELECT * FROM {inner} UNPIVOT (value FOR code IN ({', '.join(map(identifier, wide))}))"
        )
    return queries
