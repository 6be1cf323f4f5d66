"""Words that are looked for in notes."""

from typing import Annotated

from pydantic import Field, field_validator

from fedward_shared.documents import Section
from fedward_shared.table import Texts

# The Portuguese list is the sepsis-warning paper's. The English is a model-made translation of it.
INFECTION_WORDS = {
    "portuguese": """
        bronquite nefrite peritonite meningite apendicite cistite celulite pneumonia sepsis septicemia osteomielite
        conjuntivite sinusite otite gengivite laringite faringite endocardite gastroenterite erisipela amigdalite
        pielonefrite mastoidite abscesso pericardite endometrite colecistite pancreatite diverticulite colite mastite
        anexite""",
    "english": """
        bronchitis nephritis peritonitis meningitis appendicitis cystitis cellulitis pneumonia sepsis septicaemia
        osteomyelitis conjunctivitis sinusitis otitis gingivitis laryngitis pharyngitis endocarditis gastroenteritis
        erysipelas tonsillitis pyelonephritis mastoiditis abscess pericarditis endometritis cholecystitis pancreatitis
        diverticulitis colitis mastitis salpingitis""",
}


class Words(Section):
    """A language's name among `words` stands for its list.

    Two edits turn "access" into "abscess" and "noite" into "otite", so a word of up to `short_letters` gets one.
    """

    words: Annotated[Texts, Field(min_length=1, validate_default=True)] = ("portuguese", "english")
    distance: Annotated[int, Field(ge=0, le=3)] = 2
    short_letters: Annotated[int, Field(ge=0)] = 8
    negations: Texts = ("no", "not", "without", "denies", "não", "sem", "nega")

    @field_validator("words")
    @classmethod
    def _spelt_out(cls, words: tuple[str, ...]) -> tuple[str, ...]:
        lists = (INFECTION_WORDS[word].split() if word in INFECTION_WORDS else [word] for word in words)
        return tuple(dict.fromkeys(word for listed in lists for word in listed))
