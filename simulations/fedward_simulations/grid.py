"""A Flower grid whose nodes are ClientApps in this process."""

from collections.abc import Callable, Iterable, Sequence
from itertools import count
from typing import Any

from flwr.app import Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid

from fedward_shared.flower import COORDINATOR_NODE, new_context, outside_runtime, set_message_id

Map = Callable[[Callable[[Message], Message], Iterable[Message]], Iterable[Message]]


class InProcessGrid(Grid):
    """`map_sites` runs the nodes: `map` one after another, or a thread pool's side by side."""

    def __init__(self, apps: Sequence[ClientApp], map_sites: Map = map) -> None:
        self._run, self._map, self._ids = outside_runtime(), map_sites, count()
        self._nodes = {node: (app, new_context(node)) for node, app in enumerate(apps, COORDINATOR_NODE + 1)}
        self._replies: dict[str, Message] = {}

    def set_run(self, run: Any) -> None:
        self._run = run

    @property
    def run(self) -> Any:
        return self._run

    def create_message(
        self, content: RecordDict, message_type: str, dst_node_id: int, group_id: str, ttl: float | None = None
    ) -> Message:
        return Message(content, dst_node_id, message_type, ttl=ttl, group_id=group_id)

    def get_node_ids(self) -> Iterable[int]:
        return list(self._nodes)

    def push_messages(self, messages: Iterable[Message]) -> Iterable[str]:
        sent = {str(next(self._ids)): message for message in messages}
        for message_id, message in sent.items():
            set_message_id(message, message_id)
        self._replies.update(zip(sent, self._map(self._deliver, sent.values()), strict=True))
        return list(sent)

    def pull_messages(self, message_ids: Iterable[str]) -> Iterable[Message]:
        return [self._replies.pop(message_id) for message_id in message_ids if message_id in self._replies]

    def send_and_receive(self, messages: Iterable[Message], *, timeout: float | None = None) -> Iterable[Message]:
        return self.pull_messages(self.push_messages(messages))

    def _deliver(self, message: Message) -> Message:
        app, context = self._nodes[message.metadata.dst_node_id]
        return app(message, context)
