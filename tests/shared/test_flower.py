"""The contract with Flower's private parts. If an upgrade breaks these, fedward_shared.flower is the place to mend."""

import os
import subprocess
import sys

from flwr.app import Message
from flwr.common.serde import message_from_proto, message_to_proto

from fedward_shared import flower


def test_a_message_and_its_reply_survive_flowers_own_wire_format():
    flower.outside_runtime()
    message = Message(flower.wrap(b"\0question"), 7, "query.sum")
    flower.set_message_id(message, "42")
    received = message_from_proto(message_to_proto(message))
    reply = Message(flower.wrap(b"answer"), reply_to=received).metadata
    assert flower.unwrap(received) == b"\0question"
    assert (reply.src_node_id, reply.dst_node_id, reply.reply_to_message_id) == (7, flower.COORDINATOR_NODE, "42")


def test_telemetry_is_off_whatever_the_environment_says():
    code = """
import sys, fedward_client.app, fedward_server.app
print({module.FLWR_TELEMETRY_ENABLED for name, module in sys.modules.items() if name.endswith(".telemetry")})
"""
    environment = os.environ | {"FLWR_TELEMETRY_ENABLED": "1"}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).strip() == "{'0'}"
