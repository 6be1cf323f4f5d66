"""How a run stands: who is connected, who has approved, how far training is. Changes are logged as they happen."""

import logging
from typing import Literal

from pydantic import BaseModel, Field

from fedward_shared.documents import Format

log = logging.getLogger(__name__)

Phase = Literal["waiting", "training", "paused", "delivering", "finished", "stopped"]
ABSENT = "not connected"


class Status(BaseModel, defer_build=True):
    """`cause` says why a run is paused or stopped. `progress` has the work done and the work in all, by stage."""

    format: Format = 1
    study: str
    proposal: str
    out: str
    phase: Phase = "waiting"
    cause: str = ""
    sites: dict[str, str]
    progress: dict[str, tuple[int, int]] = Field(default_factory=dict)


class Board:
    """`status` is replaced, never changed, so another thread can show it at any time."""

    def __init__(self, status: Status) -> None:
        self.status = status
        self._warned: set[str] = set()

    def enter(self, phase: Phase, cause: str = "") -> None:
        if (phase, cause) != (self.status.phase, self.status.cause):
            self.status = self.status.model_copy(update={"phase": phase, "cause": cause})
            if phase != "stopped":  # That cause is raised.
                log.log(logging.WARNING if cause else logging.INFO, "%s", f"{phase.capitalize()}. {cause}".strip())

    def site(self, name: str, state: str) -> None:
        if self.status.sites.get(name) != state:
            self.status = self.status.model_copy(update={"sites": self.status.sites | {name: state}})
            log.info("Site %s: %s", name, state)

    def advance(self, stage: str, done: int, total: int) -> None:
        before, _ = self.status.progress.get(stage, (0, total))
        self.status = self.status.model_copy(update={"progress": self.status.progress | {stage: (done, total)}})
        if 10 * done // max(total, 1) > 10 * before // max(total, 1):
            log.info("Model %s: %d of %d", stage, done, total)

    def warn(self, warning: str) -> None:
        if warning not in self._warned:
            self._warned.add(warning)
            log.warning("%s", warning)
