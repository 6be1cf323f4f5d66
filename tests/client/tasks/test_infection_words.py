import pyarrow as pa
import pytest

from fedward_client.words import mentions
from fedward_shared.tasks.words import Words

PAPER = Words(words=["portuguese"], short_letters=0, negations=[])


def found(text, words):
    texts = pa.chunked_array([[None, text], ["", text]], pa.large_string())
    hits = mentions(texts, words.words, words.distance, words.negations, words.short_letters).tolist()
    assert hits == [False, hits[1], False, hits[1]]
    return hits[1]


@pytest.mark.parametrize(
    ("text", "by_default", "in_the_paper"),
    [
        ("PNEUMONIA à direita", True, True),
        ("suspeita de pnuemonia", True, True),
        ("peneumonía?", True, True),
        ("pielonefrti", True, True),
        ("pielonfrt", False, False),
        ("dormiu bem à noite", False, True),
        ("acesso venoso", False, True),
        ("sem sinais de pneumonia", False, True),
        ("Não há febre. Abscesso drenado", True, True),
        ("sem febre, mas com cistite", True, True),
    ],
)
def test_portuguese_notes(text, by_default, in_the_paper):
    assert (found(text, Words()), found(text, PAPER)) == (by_default, in_the_paper)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("?sepis", True),
        ("left leg celulitus", True),
        ("septicemia", True),
        ("IV access in place", False),
        ("no evidence of pneumonia", False),
        ("no change overnight in the size of the abscess", True),
        ("comfortable and eating", False),
    ],
)
def test_english_notes(text, expected):
    assert found(text, Words()) == expected


def test_phrases():
    words = Words(words=["urinary tract infection"], negations=["ruled out"])
    assert found("A urinery  tract infection.", words)
    assert not found("urinary tract normal", words)
    assert not found("We ruled out a urinary tract infection", words)
