"""Drugs, organisms, specimens and codes, as hospitals write them."""

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedward_shared.vocabulary.diagnoses import CHAPTERS, EDITIONS, diagnosis_chapter, diagnosis_groups
from fedward_shared.vocabulary.drugs import DRUGS, drug_code
from fedward_shared.vocabulary.organisms import (
    ORGANISMS,
    SPECIMEN_KINDS,
    expected_resistance,
    is_no_organism,
    organism_name,
    specimen_kind,
)
from fedward_shared.vocabulary.procedures import procedure_group


@pytest.mark.parametrize(
    ("code", "texts"),
    [
        ("TZP", "Pip/Tazo; PIPERACILLIN/TAZO; tzp; J01CR05; Piperacilina + tazobactam 4,5 g; Zosyn"),
        ("TZP", "100 ML Piperacillin 4000 MG / tazobactam 500 MG Injection"),
        ("PIP", "Piperacillin"),
        ("CRO", "ceftriaxone sodium; CefTRIAXone; Ceftriaxon 2g i.v.; ceftriaxona sódica;  CRO "),
        ("SXT", "Sulfameth/Trimethoprim DS; co-trimoxazole; sulphamethoxazole-trimethoprim; TMP-SMX"),
        (
            "AMC",
            "Amoxicillin-Clavulanic Acid; Amoxicillin 250 MG / Clavulanate 125 MG Oral Tablet; Augmentin 875/125mg",
        ),
        ("MTR", "MetRONIDAZOLE (FLagyl); Metronidazol; P01AB01"),
        ("PEN", "PENICILLIN G; Penicillin G potassium"),
        ("PNV", "Penicillin V Potassium 250 MG Oral Tablet"),
        ("GEH", "Gentamicin High Level; gentamicin (high level); Gentamicin synergy"),
        ("GEN", "gentamycin; Gentamicin 0.3% Ophth. Soln"),
        (None, "; Sodium; Penicillin; Gentamicin 500; ceftriaxome; cef; Fluconazole; Cefoxitin screen"),
        (None, "Vancomycin + Meropenem; Meropenem/vaborbactam; Ampicillin (gentamicin); Vancomycin level"),
    ],
)
def test_drug_names(code, texts):
    assert {text: drug_code(text) for text in texts.split("; ")} == dict.fromkeys(texts.split("; "), code)


@pytest.mark.parametrize(
    ("name", "texts"),
    [
        ("Escherichia coli", "E. coli; E.coli; ESCHERICHIA COLI; eco; Escherichia coli (ESBL); E. coli #2"),
        ("Staphylococcus aureus", "STAPH AUREUS COAG +; S. aureus; MRSA; Staphylococcus aureus (MRSA)"),
        ("Coagulase-negative staphylococci", "STAPHYLOCOCCUS, COAGULASE NEGATIVE; CoNS; coag neg staph"),
        ("Streptococcus agalactiae", "BETA STREPTOCOCCUS GROUP B; Group B strep"),
        ("Streptococcus pneumoniae", "S. pneumoniae; Strep pneumoniae"),
        ("Klebsiella pneumoniae", "K. pneumoniae; Klebsiella pneumoniae ssp. pneumoniae"),
        ("Klebsiella aerogenes", "Enterobacter aerogenes"),
        ("Enterococcus", "ENTEROCOCCUS SP.; Enterococcus spp"),
        ("Non-fermenter", "NON-FERMENTER, NOT PSEUDOMONAS AERUGINOSA"),
        (None, "; coli; Staphylococcus aureas; not E. coli; MRSA negative; E. coli (Klebsiella); E. coli + MRSA"),
    ],
)
def test_organism_names(name, texts):
    assert {text: organism_name(text) for text in texts.split("; ")} == dict.fromkeys(texts.split("; "), name)
    assert not any(map(is_no_organism, texts.split("; ")))


@pytest.mark.parametrize(
    "text", ["CANCELLED", "No growth after 5 days", "GRAM NEGATIVE ROD(S)", "Gram-positive cocci", "MIXED SKIN FLORA"]
)
def test_some_reports_name_no_organism(text):
    assert organism_name(text) is None and is_no_organism(text)


@pytest.mark.parametrize("text", ["Gram negative rods: Serratia liquefaciens", "Mixed flora with Serratia"])
def test_a_report_that_may_hold_an_organism_is_left_for_the_site_to_map(text):
    assert organism_name(text) is None and not is_no_organism(text)


def test_every_shared_name_reads_as_itself():
    for code, drug in DRUGS.items():
        assert drug_code(code) == drug_code(drug.name) == drug_code(drug.atc or code) == code
    assert [organism_name(name.upper()) for name in ORGANISMS] == list(ORGANISMS)
    assert tuple(map(specimen_kind, SPECIMEN_KINDS)) == SPECIMEN_KINDS


@given(st.text(max_size=30))
def test_an_unknown_word_is_never_overlooked(text):
    assert drug_code(f"{text} meropenem qqq") is None
    assert organism_name(f"{text} Escherichia coli qqq") is None


@pytest.mark.parametrize(
    ("name", "gram", "contaminant", "resists"),
    [
        ("Escherichia coli", "negative", False, "VAN"),
        ("Klebsiella oxytoca", "negative", False, "AMP AMX VAN"),
        ("Proteus mirabilis", "negative", False, "VAN"),
        ("Proteus vulgaris", "negative", False, "AMP AMX VAN"),
        ("Pseudomonas aeruginosa", "negative", False, "AMP AMX CRO CTX VAN"),
        ("Stenotrophomonas maltophilia", "negative", False, "AMP AMX CRO CTX GEN TZP MEM VAN"),
        ("Veillonella", "negative", False, ""),
        ("Enterococcus faecalis", "positive", False, "CRO CTX GEN"),
        ("Enterococcus gallinarum", "positive", False, "CRO CTX GEN VAN"),
        ("Staphylococcus aureus", "positive", False, ""),
        ("Staphylococcus epidermidis", "positive", True, ""),
        ("Viridans streptococci", "positive", True, "GEN"),
        ("Streptococcus pneumoniae", "positive", False, "GEN"),
        ("Bacillus cereus", "positive", True, ""),
        ("Bacillus anthracis", "positive", False, ""),
        ("Candida albicans", None, False, " ".join(DRUGS)),
    ],
)
def test_what_is_known_of_an_organism(name, gram, contaminant, resists):
    assert (ORGANISMS[name].gram, ORGANISMS[name].contaminant) == (gram, contaminant)
    usual = {"AMP", "AMX", "CRO", "CTX", "GEN", "TZP", "MEM", "VAN", "CIP"}
    assert expected_resistance(name) & usual == set(resists.split()) & usual


@pytest.mark.parametrize(
    ("kind", "texts"),
    [
        ("blood", "BLOOD CULTURE; Blutkultur; Hemocultura; Blood from central line"),
        ("other", "SEROLOGY/BLOOD; FLUID RECEIVED IN BLOOD CULTURE BOTTLES; MRSA SCREEN; SWAB"),
        ("csf", "CSF;SPINAL FLUID"),
        ("respiratory", "Mini-BAL; Throat swab"),
        ("wound", "Wound swab"),
        (None, "; balance; XK-7"),
    ],
)
def test_specimens(kind, texts):
    assert set(map(specimen_kind, texts.split("; "))) == {kind}


@pytest.mark.parametrize(
    ("code", "editions"),
    [
        ("R65.1", {"icd-10", "icd-10-gm"}),
        ("R65.1!", {"icd-10", "icd-10-gm"}),
        ("R65.2", {"icd-10-cm"}),
        ("R57.2", {"icd-10", "icd-10-gm"}),
        ("a41.51", {"icd-10", "icd-10-gm", "icd-10-cm"}),
        ("995.92", {"icd-9-cm"}),
        ("995.94", set()),
    ],
)
def test_sepsis_depends_on_the_edition(code, editions):
    assert {edition for edition in EDITIONS if "sepsis" in diagnosis_groups(code, edition)} == editions


@pytest.mark.parametrize(
    ("icd_10", "icd_9", "groups", "chapter"),
    [
        ("J18.9", "486", "lungs infection", "respiratory"),
        ("J85.3", "513.1", "oesophagus infection", "respiratory"),
        ("A02.0", "003.0", "gastrointestinal infection", "infectious"),
        ("A02.1", "003.1", "sepsis infection", "infectious"),
        ("A06.4", "006.3", "liver infection", "infectious"),
        ("K35.8", "540.9", "gastrointestinal infection", "digestive"),
        ("K57.3", "562.10", "", "digestive"),
        ("B90.9", "137.0", "", "infectious"),
        ("N17.9", "584.9", "organ_dysfunction", "genitourinary"),
        ("E11.9", "250.00", "diabetes", "endocrine"),
        ("D64.9", "285.9", "", "blood"),
        ("V43.5", "E812.0", "", "external_causes"),
        ("Z94.0", "V42.0", "immunodeficiency", "health_status"),
    ],
)
def test_a_diagnosis_has_the_same_groups_in_both_revisions(icd_10, icd_9, groups, chapter):
    assert diagnosis_groups(icd_10, "icd-10") == diagnosis_groups(icd_9, "icd-9-cm") == set(groups.split())
    assert diagnosis_chapter(icd_10, "icd-10") == diagnosis_chapter(icd_9, "icd-9-cm") == chapter


def test_national_procedure_codes_meet_in_a_group():
    codes = {"icd-9-cm": "39.95", "icd-10-pcs": "5A1D70Z", "ops": "8-854.2"}
    assert {procedure_group(code, system) for system, code in codes.items()} == {"dialysis"}
    assert procedure_group("88.53", "icd-9-cm") is None  # An angiogram, though OPS 8-853 is haemofiltration.


def test_the_names_in_mimic_are_known(reference):
    folder = reference / "mimic-iv"
    tests = pd.read_csv(folder / "hosp/microbiologyevents.csv.gz")
    assert all(map(specimen_kind, tests["spec_type_desc"].unique()))
    assert all(bool(organism_name(name)) != is_no_organism(name) for name in tests["org_name"].dropna().unique())
    results = tests.dropna(subset="ab_name")
    assert all(map(organism_name, results["org_name"])) and all(map(drug_code, results["ab_name"]))
    listed = set(pd.read_csv(folder / "reference/antibiotic.csv")["antibiotic"])
    found = set(filter(drug_code, pd.read_csv(folder / "hosp/prescriptions.csv.gz", usecols=["drug"])["drug"].unique()))
    assert listed <= found
    # What mimic-code's list leaves out is local in action, or absent from it.
    words = ("ophth", "enema", "mupirocin", "rifaximin", "ertapenem", "daptomycin", "tigecycline", "moxifloxacin")
    assert [name for name in found - listed if not any(word in name.lower() for word in words)] == []
    codes = pd.read_csv(folder / "hosp/diagnoses_icd.csv.gz", dtype=str)
    editions = codes["icd_version"].map({"9": "icd-9-cm", "10": "icd-10-cm"})
    assert set(map(diagnosis_chapter, codes["icd_code"], editions)) <= set(CHAPTERS)
