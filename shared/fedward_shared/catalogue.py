"""Reads what crosses the wire. Importing a module makes its queries, changes and models known."""

from typing import Annotated

from pydantic import BeforeValidator, SerializeAsAny, TypeAdapter

from fedward_shared.linear import fitted as linear
from fedward_shared.models import combined
from fedward_shared.neural import fitted as neural
from fedward_shared.query import Query
from fedward_shared.trees import fitted as trees

MODEL_FAMILIES = (combined, linear, neural, trees)
QUERIES: TypeAdapter[list[Query]] = TypeAdapter(list[Annotated[SerializeAsAny[Query], BeforeValidator(Query.by_type)]])
