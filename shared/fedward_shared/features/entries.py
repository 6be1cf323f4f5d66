"""The entries of a feature schema. Each expands over its lists, the first named varying slowest."""

import re
from collections.abc import Collection, Iterator, Mapping
from itertools import product
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from fedward_shared.documents import Section, Some, as_list, some_distinct
from fedward_shared.features.columns import (
    CATEGORIES,
    LABELS,
    LEVELS,
    RANGE_COUNTS,
    Aggregate,
    Attribute,
    Bounds,
    Column,
    Events,
    Score,
    ScoreName,
    Take,
    Trait,
    TraitName,
)
from fedward_shared.features.tags import DIAGNOSIS_TAGS, DRUG_TAGS, ORGANISM_TAGS, PROCEDURE_TAGS, unknown
from fedward_shared.features.windows import Window, WindowText
from fedward_shared.table import MAX_BINS, Feature, Text, fold
from fedward_shared.vocabulary.organisms import SPECIMEN_KINDS
from fedward_shared.vocabulary.spelling import bare_code

Named = Iterator[tuple[str, Column]]
StayKind = Literal["hospital", "emergency", "icu", "ward"]
STAY_KINDS: tuple[StayKind, ...] = get_args(StayKind)


def _not_a_label(concept: str) -> str:
    if concept in LABELS:
        raise ValueError(f"{concept} gives the label away, so no feature may use it. Remove it")
    return concept


def _concept_or_ratio(text: str) -> str:
    parts = [_not_a_label(part.strip()) for part in text.split("/")]
    if len(parts) > 2:
        raise ValueError("a ratio has two concepts, as in heart_rate/sbp")
    return "/".join(parts)


def _code_prefix(text: str) -> str:
    if not text.replace(".", "").isalnum() or not (code := bare_code(text)):
        raise ValueError(f"'{text}' is not the start of a code. Write it as in A41 or N39.0")
    return code


def _attribute_name(text: str) -> str:
    if not re.fullmatch(r"\w+", text) or text != text.casefold():
        raise ValueError("write an attribute's name in lower case with underscores, as in household_size")
    return text


def one_of(names: Collection[str], what: str, remedy: str = "") -> AfterValidator:
    def check(name: str) -> str:
        if name not in names:
            raise ValueError(unknown(name, names, what, remedy))
        return name

    return AfterValidator(check)


Measured = Annotated[Text, AfterValidator(_concept_or_ratio)]
CodePrefix = Annotated[Text, AfterValidator(_code_prefix)]
Drug = Annotated[Text, one_of(DRUG_TAGS, "a drug's code or class", "Write a WHONET code such as TZP, or any.")]
Organism = Annotated[Text, one_of(ORGANISM_TAGS, "an organism", "Write a genus, a species, any, none or pathogen.")]


def column_name(*parts: object) -> str:
    text = "_".join(str(part) for part in parts if part != "")
    return text.replace("..", "_to_").replace("/", "_per_").replace(" ", "_")


def check_fill(sources: tuple[str, ...], takes: tuple[str, ...]) -> None:
    if any("/" in source for source in sources):
        raise ValueError("a ratio has no normal value. Give it an entry without `fill`")
    if not set(takes) & set(LEVELS):
        raise ValueError(f"`fill` acts on {', '.join(LEVELS)}. Take one of them, or remove it")


class Entry(Section):
    key: ClassVar[str]  # The key that marks an entry of this kind.
    table: ClassVar[str] = "observations"  # The records that it reads.

    def expand(self) -> Named:
        raise NotImplementedError


class Values(Entry):
    """Aggregates of measurements."""

    key = "values"
    values: Some[Measured]
    window: Some[WindowText]
    take: Some[Take] = ("last",)
    range: tuple[float, float] | None = None
    threshold: float | None = None
    fill: Literal["normal"] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.range and (self.threshold is not None or self.range[0] > self.range[1]):
            raise ValueError("give either `range`, as [lowest, highest], or `threshold`")
        if self.threshold is not None and "within" in self.take:
            raise ValueError("nothing is within a threshold. Take under or over, or give a `range`")
        counted = set(self.take) & set(RANGE_COUNTS)
        if not counted and self._bounds != "normal":
            raise ValueError("`range` and `threshold` act on under, within and over. Take one of them")
        if counted and self._bounds == "normal" and any("/" in source for source in self.values):
            raise ValueError("a ratio has no normal range. Give a `range` or a `threshold`")
        if self.fill:
            check_fill(self.values, self.take)
        return self

    @property
    def _bounds(self) -> Bounds:
        return self.range or ("normal" if self.threshold is None else self.threshold)

    def _bounds_text(self, take: Take) -> str:
        if self._bounds == "normal":
            return "normal"
        low, high = (f"{end:g}" for end in self.range or [self.threshold] * 2)
        return {"under": low if self.range else f"or_at_{low}", "within": f"{low}_{high}", "over": high}[take]

    def expand(self) -> Named:
        for source, window, take in product(self.values, self.window, self.take):
            counted, fill = take in RANGE_COUNTS, bool(self.fill) and take in LEVELS
            name = column_name(source, take, self._bounds_text(take) if counted else "", window, "filled" * fill)
            yield name, Aggregate(source, take, Window.parse(window), self._bounds if counted else None, fill=fill)


class Scores(Entry):
    key = "scores"
    scores: Some[ScoreName]
    window: Some[WindowText] = ("24h",)

    def expand(self) -> Named:
        for name, window in product(self.scores, self.window):
            yield column_name(name, window), Score(name, Window.parse(window))


class Patient(Entry):
    key, table = "patient", "patients"
    patient: Some[TraitName]

    def expand(self) -> Named:
        for name in self.patient:
            yield name, Trait(name, CATEGORIES.get(name, ()))


class Ward(Entry):
    key, table = "ward", "stays"
    ward: Annotated[Some[Text], Field(max_length=MAX_BINS)]

    @model_validator(mode="after")
    def _check(self) -> Self:
        some_distinct(tuple(map(fold, self.ward)))
        return self

    def expand(self) -> Named:
        yield "ward", Trait("ward", self.ward)


class Attributes(Entry):
    """Each is `number` or a list of categories, and takes the newest value that is known."""

    key = table = "attributes"
    attributes: Annotated[dict[Annotated[Text, AfterValidator(_attribute_name)], Feature], Field(min_length=1)]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if any(feature.limits for feature in self.attributes.values()):
            raise ValueError("an attribute has no limits. Write `number`, or list its categories")
        return self

    def expand(self) -> Named:
        for name, feature in self.attributes.items():
            yield name, Attribute(name, feature.categories or ())


class Counted(Entry):
    """Facts without a value: how many there were, and how long ago the latest was."""

    window: Some[WindowText] = ("all",)
    take: Some[Literal["count", "any", "hours_since", "hours"]] = ("count",)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if "hours" in self.take and self.key != "stays":
            raise ValueError("only stays have `hours`. Did you mean 'hours_since'?")
        return self

    def sources(self) -> Iterator[tuple[str, Events]]:
        for key in getattr(self, self.key):
            yield column_name(self.key, key), Events(self.key, (key,))

    def expand(self) -> Named:
        for (name, source), window, take in product(self.sources(), self.window, self.take):
            column = Aggregate(source, "sum" if take == "hours" else take, Window.parse(window))
            yield column_name(name, take, window), column


class Diagnoses(Counted):
    key = table = "diagnoses"
    diagnoses: Some[Annotated[Text, one_of(DIAGNOSIS_TAGS, "a group of diagnoses")]]


class Codes(Counted):
    key, table = "codes", "diagnoses"
    codes: Some[CodePrefix]
    edition: Literal["icd-10", "icd-9"] = "icd-10"

    def sources(self) -> Iterator[tuple[str, Events]]:
        for code in self.codes:
            yield column_name(self.edition.replace("-", ""), code), Events(self.key, (code,), self.edition)


class Procedures(Counted):
    key = table = "procedures"
    procedures: Some[Annotated[Text, one_of(PROCEDURE_TAGS, "a group of procedures")]]


class Stays(Counted):
    """Stays that have ended, placed at their end. `hours` adds up their lengths."""

    key = table = "stays"
    stays: Some[StayKind]


class Cultures(Counted):
    key = table = "cultures"
    cultures: Some[Annotated[Text, one_of(("any", *SPECIMEN_KINDS), "a kind of specimen")]]
    grew: Some[Organism] | None = None

    def sources(self) -> Iterator[tuple[str, Events]]:
        for specimen, grew in product(self.cultures, self.grew or ("",)):
            yield column_name(self.key, specimen, grew and "grew", grew), Events(self.key, (specimen,), grew)


class Susceptibilities(Counted):
    key = table = "susceptibilities"
    susceptibilities: Some[Drug]
    result: Some[Literal["S", "I", "R", "susceptible", "non_susceptible"]] = ("R",)

    def sources(self) -> Iterator[tuple[str, Events]]:
        for drug, result in product(self.susceptibilities, self.result):
            yield column_name(self.key, drug, result), Events(self.key, (drug,), result)


class Prescriptions(Counted):
    key = table = "prescriptions"
    prescriptions: Some[Drug]
    state: Some[Literal["started", "running"]] = ("started",)

    def sources(self) -> Iterator[tuple[str, Events]]:
        for drug, state in product(self.prescriptions, self.state):
            yield column_name(self.key, drug, state), Events(self.key, (drug,), state)


class Measurements(Counted):
    """Measurements of several concepts, counted together."""

    key = "measurements"
    measurements: Some[Annotated[Text, AfterValidator(_not_a_label)]]
    name: Text = "measurements"

    def sources(self) -> Iterator[tuple[str, Events]]:
        yield self.name, Events(self.key, self.measurements)


class Words(Counted):
    """Notes that hold any of the words."""

    key, table = "words", "notes"
    words: Some[Text]
    name: Text = "words"
    typos: Annotated[int, Field(ge=0, le=3)] = 0
    short_letters: Annotated[int, Field(ge=0)] = 8  # A word of up to so many letters may have one typo at most.
    negations: Annotated[tuple[Text, ...], BeforeValidator(as_list)] = ()

    def sources(self) -> Iterator[tuple[str, Events]]:
        yield self.name, Events(self.key, self.words, "", self.typos, self.short_letters, self.negations)


def entry_of(data: Any, kinds: Mapping[str, type[Entry]]) -> Entry:
    if isinstance(data, Entry):
        return data
    if not isinstance(data, dict) or not data:
        raise ValueError("write an entry as `key: value` pairs, as in {values: heart_rate, window: 24h}")
    keys = [key for key in data if key in kinds]
    if not keys:
        raise ValueError(unknown(str(next(iter(data))), kinds, "a kind of feature"))
    if len(keys) > 1:
        raise ValueError(f"{' and '.join(keys)} are in one entry. Start each with a dash of its own")
    return kinds[keys[0]].model_validate(data)


COUNTED = {kind.key: kind for kind in Counted.__subclasses__()}
