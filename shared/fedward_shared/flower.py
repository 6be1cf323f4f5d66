"""Everything that Fedward knows about Flower's messages, its private parts included."""

from collections.abc import Iterable
from itertools import count
from typing import Any

from flwr.app import ConfigRecord, Context, Message, RecordDict
from flwr.serverapp import Grid
from flwr.supercore.run import Run
from flwr.supercore.task_identity import TaskIdentity

_RUN_ID = 1
COORDINATOR_NODE = 1


def outside_runtime() -> Run:
    """Let messages be made without Flower's own runtime, and return the run that they belong to."""
    TaskIdentity.task_id = 1
    TaskIdentity.run_id = _RUN_ID
    TaskIdentity.node_id = COORDINATOR_NODE
    return Run.create_empty(_RUN_ID)


def new_context(node: int) -> Context:
    return Context(_RUN_ID, node, node_config={}, state=RecordDict(), run_config={})


def set_message_id(message: Message, message_id: str) -> None:
    message.metadata.__dict__["_message_id"] = message_id


def wrap(payload: bytes) -> RecordDict:
    return RecordDict({"fedward": ConfigRecord({"payload": payload})})


def unwrap(message: Message) -> bytes:
    payload = message.content["fedward"]["payload"]
    if not isinstance(payload, bytes):
        raise TypeError("not a Fedward message")
    return payload


class OwnGrid(Grid):
    """The part of a grid that Flower's runtime would otherwise provide."""

    def __init__(self) -> None:
        self._run, self._message_ids = outside_runtime(), count()

    def set_run(self, run: Any) -> None:
        self._run = run

    @property
    def run(self) -> Any:
        return self._run

    def create_message(
        self, content: RecordDict, message_type: str, dst_node_id: int, group_id: str, ttl: float | None = None
    ) -> Message:
        return Message(content, dst_node_id, message_type, ttl=ttl, group_id=group_id)

    def _numbered(self, messages: Iterable[Message]) -> dict[str, Message]:
        numbered = {str(next(self._message_ids)): message for message in messages}
        for message_id, message in numbered.items():
            set_message_id(message, message_id)
        return numbered
