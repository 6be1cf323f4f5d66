"""The Flower ClientApp."""

import logging
from collections.abc import Callable
from functools import partial

from flwr.app import Context, Error, Message
from flwr.clientapp import ClientApp

from fedward_client.gate import Gate
from fedward_shared.flower import unwrap, wrap
from fedward_shared.secure_sum.protocol import HELLO, KEYS, SUM, Refusal, RefusedError

log = logging.getLogger(__name__)


def client_app(gate: Gate) -> ClientApp:
    app = ClientApp()
    for action, handle in {HELLO: gate.hello, KEYS: gate.keys, SUM: gate.sum}.items():
        app.query(action)(partial(_reply, handle))
    return app


def _reply(handle: Callable[[bytes], bytes], message: Message, _: Context) -> Message:
    try:
        return Message(wrap(handle(unwrap(message))), reply_to=message)
    except RefusedError as error:
        refusal = error.refusal
    except Exception:
        # Flower would hand an exception's text to the coordinator, and that text could hold a record.
        log.exception("A query failed.")
        refusal = Refusal.FAILED
    return Message(Error(refusal.value, refusal.sentence), reply_to=message)
