"""The coordinator's process: it listens for the sites, conducts one run, and keeps its status on show."""

import logging
import threading
from collections.abc import Callable

from fedward_server.coordinator.authority import Authority, Settings
from fedward_server.coordinator.board import Status
from fedward_server.coordinator.conductor import Conductor, new_board
from fedward_server.coordinator.grid import StreamGrid
from fedward_server.coordinator.plan import Plan
from fedward_shared.flower import COORDINATOR_NODE, new_context
from fedward_shared.network import presence

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.25


def listening_address(authority: Authority, listen: str | None) -> str:
    settings = authority.settings
    if listen:
        settings = Settings.parse({"addresses": settings.addresses, "listen": listen}, "The coordinator")
    return settings.listen or settings.addresses[0]


def serve(plan: Plan, address: str, patience_seconds: float, show: Callable[[Status], None]) -> None:
    """The caller must occupy the coordinator's folder."""
    authority, board, ended = plan.authority, new_board(plan), threading.Event()
    grid = StreamGrid(authority, plan.proposal.roster, board)
    for notice in authority.notices():
        board.warn(notice)

    def report() -> None:
        presence.announce(authority.folder, board.status.model_dump_json())
        show(board.status)

    def tick() -> None:
        while not ended.wait(_TICK_SECONDS):
            grid.review()
            report()

    ticker = threading.Thread(target=tick, daemon=True)
    with grid.listening(address):
        log.info("Listening at %s. The sites approve the hash %s.", address, board.status.proposal)
        report()
        ticker.start()
        try:
            Conductor(plan, board, grid.names, patience_seconds).conduct(grid, new_context(COORDINATOR_NODE))
        except BaseException as error:
            board.enter("stopped", " ".join(str(error).splitlines()))
            raise
        finally:
            ended.set()
            ticker.join()
            report()
