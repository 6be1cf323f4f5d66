"""Sees a planned run through on any grid: invite, train, deliver, and begin again after every pause."""

import errno
import math
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from flwr.app import Context, Message
from flwr.serverapp import Grid

from fedward_server.app import server_app
from fedward_server.coordinator.board import ABSENT, Board, Status
from fedward_server.coordinator.plan import Plan
from fedward_server.federation import PausedError, check_name, parse_reply, refusal_in
from fedward_server.journal import Journal
from fedward_server.results import Outcome, Traffic
from fedward_server.run_folder import gather, write_run
from fedward_shared.errors import FedwardError
from fedward_shared.flower import unwrap, wrap
from fedward_shared.network.proposal import Acceptance, Invitation, Receipt
from fedward_shared.query import Wire
from fedward_shared.secure_sum.protocol import DELIVER, INVITE, PROTOCOL, Refusal

Reply = TypeVar("Reply", bound=Receipt)

_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_RETRY_SECONDS = 1.0
# A site that cannot read its records would otherwise do nothing but try.
_SLOW_RETRY_SECONDS = {Refusal.RECORDS: 15.0, Refusal.FAILED: 15.0}
_AGREED = {INVITE: "approved and ready", DELIVER: "has the results"}


def new_board(plan: Plan) -> Board:
    proposal = plan.proposal
    sites = dict.fromkeys(proposal.roster, ABSENT)
    return Board(Status(study=proposal.study.name, proposal=proposal.digest(), out=str(plan.out), sites=sites))


@dataclass
class _Node:
    """Where one node stands in a roll call."""

    asked: str | None = None
    due: float = 0


@dataclass
class Conductor:
    """`names` gives the site behind a node, where the grid vouches for it. `patience_seconds` bounds each wait."""

    plan: Plan
    board: Board
    names: Mapping[int, str] = field(default_factory=dict)
    patience_seconds: float = math.inf
    poll_seconds: float = 0.02

    def conduct(self, grid: Grid, context: Context) -> None:
        stuck_since, progress, pauses = time.monotonic(), self.board.status.progress, 0
        while True:
            try:
                return self._attempt(grid, context)
            except PausedError as error:
                cause = " ".join(error.problems)
            except OSError as error:
                if error.errno not in _FULL:
                    raise
                cause = (
                    f"The coordinator's disk is full. Make room for {self.plan.authority.folder} and {self.plan.out}."
                )
            self.board.enter("paused", cause)
            if not pauses or self.board.status.progress != progress:
                stuck_since, progress, pauses = time.monotonic(), self.board.status.progress, 0
            self._check_patience(stuck_since, [cause])
            time.sleep(min(pauses, 5) * _RETRY_SECONDS)  # Trying again at once is free only the first time.
            pauses += 1

    def _attempt(self, grid: Grid, context: Context) -> None:
        plan, roster = self.plan, list(self.plan.proposal.roster)

        def whole_roster() -> list[str]:
            plan.check_roster()
            return roster

        def keep(outcome: Outcome, traffic: Traffic) -> None:
            write_run(plan.result, outcome, gather(outcome, roster, traffic, {}), overwrite=False)

        if not plan.result.exists():
            invitation = Invitation(protocol=PROTOCOL, run=plan.run, proposal=plan.proposal)
            accepted = self._roll_call(grid, INVITE, invitation, Acceptance, whole_roster)
            plan.check_records({reply.site: reply.records for reply in accepted.values()})
            self.board.enter("training")
            nodes = {node: reply.site for node, reply in accepted.items()}
            server_app(plan.proposal.study, roster, self.board.advance, keep, Journal(plan.journal), nodes)(
                grid, context
            )
        plan.publish()
        self.board.enter("delivering")
        self._roll_call(grid, DELIVER, plan.delivery(), Receipt, plan.admitted)
        plan.finish()
        self.board.enter("finished")

    def _roll_call(
        self, grid: Grid, action: str, request: Wire, kind: type[Reply], expected: Callable[[], Collection[str]]
    ) -> dict[int, Reply]:
        """Ask every node that appears, again after each refusal, until all the expected sites have agreed."""
        content, started = wrap(request.model_dump_json().encode()), time.monotonic()
        nodes: dict[int, _Node] = {}
        agreed: dict[int, Reply] = {}
        while True:
            nodes = {node: nodes.get(node) or _Node() for node in grid.get_node_ids()}
            for node, state in nodes.items():
                name = self.names.get(node, f"on node {node}")
                if state.asked is None and state.due <= time.monotonic():
                    (state.asked,) = grid.push_messages([Message(content, node, f"query.{action}")])
                    if not state.due and node in self.names:
                        self.board.site(name, "connected")
                for reply in grid.pull_messages([state.asked]) if state.asked else ():
                    state.asked = None
                    if reply.has_error():
                        refusal = refusal_in(reply) or Refusal.FAILED
                        state.due = time.monotonic() + _SLOW_RETRY_SECONDS.get(refusal, _RETRY_SECONDS)
                        self.board.site(name, refusal.sentence)
                    else:
                        agreed[node], state.due = parse_reply(kind, unwrap(reply), name), math.inf
                        check_name(self.names.get(node, agreed[node].site), agreed[node].site)
                        self.board.site(agreed[node].site, _AGREED[action])
            if action == INVITE:  # A site that has gone has lost its gate; it has not lost its results.
                agreed = {node: reply for node, reply in agreed.items() if node in nodes}
            missing = set(expected()) - {reply.site for reply in agreed.values()}
            if not missing:
                return agreed
            for name in missing - {self.names.get(node) for node in nodes}:
                self.board.site(name, ABSENT)
            self._check_patience(started, [f"Site {name}: {self.board.status.sites[name]}" for name in sorted(missing)])
            time.sleep(self.poll_seconds)

    def _check_patience(self, since: float, causes: list[str]) -> None:
        if time.monotonic() - since > self.patience_seconds:
            waited = f"Gave up after waiting {self.patience_seconds:g} s. Go on with `fedward coordinator resume`."
            raise FedwardError(*causes, waited)
