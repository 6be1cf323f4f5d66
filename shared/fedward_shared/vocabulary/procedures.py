"""Groups of procedures that bear on infection. Every country has its own codes, so sites meet at the group."""

from fedward_shared.vocabulary.spelling import bare_code, prefixes

SYSTEMS = ("icd-9-cm", "icd-10-pcs", "ops")

# Each group has its prefixes in ICD-9-CM volume 3, ICD-10-PCS and the German OPS. The longest prefix wins.
_GROUPS = {
    "central_line": ("3893 3895 3897 8607", "02HV33 02H633 05H533 05H633 05HM33 05HN33", "8831"),
    "urinary_catheter": ("5794", "0T9B70", "8133"),
    "ventilation": ("9604 967", "0BH17E 0BH18E 5A1935 5A1945 5A1955", "8701 8704"),
    "dialysis": ("3995 5498", "5A1D 3E1M39", "8853-8855 8857"),
    "transfusion": ("9900-9907", "30233N 30233K 30233R 30243N 30243K 30243R", "8800"),
    "parenteral_nutrition": ("9915", "3E0336 3E0436", "8016"),
    "chemotherapy": ("9925", "3E03305 3E04305", "8542-8544"),
    "endoscopy": ("3322-3324 4513 4516 4523 4525 5110", "0BJ08 0DJ08 0DJD8 0FJB8", "1620 1632 1650 1642"),
    "transplant": ("335 3751 410 505 528 556", "02Y 0BY 0FY 0TY", "5335 5375 5411 5504 5555"),
    "abdominal_surgery": (
        "435-439 456-459 46 47 502-504 512 525-527 53 541",
        "0DT 0D1 0FT 0WJG0",
        "5434-5437 5454-5456 5470 5502 5511 5524 5541",
    ),
    "cardiac_surgery": ("351-353 361", "021 02R", "5351-5353 5361 5362"),
    "orthopaedic_surgery": ("79 810 815 841", "0SR 0RR 0SG 0QS 0PS 0Y6", "579 5820-5824 5864 5865"),
    "urological_surgery": ("554 555 577 602-606", "0TT 0VT0", "5553 5554 5576 5601 5604"),
    "neurosurgery": ("012-015 02", "00B0 00C0 00C4 0016", "501 502"),
}
PROCEDURE_GROUPS = tuple(_GROUPS)


def procedure_group(code: str, system: str) -> str | None:
    """The one of `PROCEDURE_GROUPS` that holds a code of one of `SYSTEMS`."""
    code, column = bare_code(code), SYSTEMS.index(system)
    fits = [(len(one), group) for group in _GROUPS for one in prefixes(_GROUPS[group][column]) if code.startswith(one)]
    return max(fits)[1] if fits else None
