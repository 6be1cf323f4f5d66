"""Why a site sets a case aside before a study sees it. The sites count each reason for the report's cohort flow."""

from enum import StrEnum


class Exclusion(StrEnum):
    NO_LABEL = "they have no label"
    NO_STAY = "the patient was in no stay of a kind that the study names"
    PENDING = "a result is pending, or what grew has no name that is mapped"
    NO_PATHOGEN = "no pathogen grew"
    NOT_RUNNING = "their prescription was not known to be running, or is long-term or not systemic"
    NOT_CODED = "their stay had no sepsis code or no intensive care"
    NOT_SUSPECTED = "neither SOFA, qSOFA nor the order's indication pointed to sepsis"
    CHILD = "the label is not defined under the age of 16"
    NO_DIAGNOSES = "their stay has no diagnoses, so its label is not known"
    BEGUN = "sepsis had already begun"
    UNFINISHED = "their stay has not ended, and its records end within the horizon"
    LONG_STAY = "their stay is longer than the study allows"
    FEW_VITALS = "too few of their vital signs were recorded"
    YOUNG = "the patient is under the study's lowest age"
    OUTSIDE_PERIOD = "they lie outside the study's period"
