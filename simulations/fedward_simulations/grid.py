"""A Flower grid whose nodes are ClientApps in this process."""

from collections.abc import Callable, Iterable, Sequence

from flwr.app import Message
from flwr.clientapp import ClientApp

from fedward_shared.flower import COORDINATOR_NODE, OwnGrid, new_context

Map = Callable[[Callable[[Message], Message], Iterable[Message]], Iterable[Message]]


class InProcessGrid(OwnGrid):
    """`map_sites` runs the nodes: `map` one after another, or a thread pool's side by side."""

    def __init__(self, apps: Sequence[ClientApp], map_sites: Map = map) -> None:
        super().__init__()
        self._map = map_sites
        self._nodes = {node: (app, new_context(node)) for node, app in enumerate(apps, COORDINATOR_NODE + 1)}
        self._replies: dict[str, Message] = {}

    def get_node_ids(self) -> Iterable[int]:
        return list(self._nodes)

    def push_messages(self, messages: Iterable[Message]) -> Iterable[str]:
        sent = self._numbered(messages)
        self._replies.update(zip(sent, self._map(self._deliver, sent.values()), strict=True))
        return list(sent)

    def pull_messages(self, message_ids: Iterable[str]) -> Iterable[Message]:
        return [self._replies.pop(message_id) for message_id in message_ids if message_id in self._replies]

    def send_and_receive(self, messages: Iterable[Message], *, timeout: float | None = None) -> Iterable[Message]:
        return self.pull_messages(self.push_messages(messages))

    def _deliver(self, message: Message) -> Message:
        app, context = self._nodes[message.metadata.dst_node_id]
        return app(message, context)
