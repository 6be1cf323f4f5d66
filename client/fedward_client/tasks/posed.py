"""What a task makes of the records, before any feature is computed."""

from dataclasses import dataclass, replace

from fedward_client.tasks.events import Events
from fedward_shared.arrays import Bins, Bools, Floats


@dataclass(frozen=True)
class Posed:
    """A patient and a prediction time for each case. The rest is as in `CaseTable`."""

    cases: Events
    labels: Bins | None = None
    gains: Floats | None = None
    second_labels: Bins | None = None
    own_labels: bool = False
    notes: tuple[str, ...] = ()

    def without(self, unwanted: Bools, reason: str) -> "Posed":
        """Set cases aside, and note how many."""
        if not unwanted.any():
            return self
        kept = ~unwanted
        return replace(
            self,
            cases=self.cases[kept],
            labels=None if self.labels is None else self.labels[kept],
            gains=None if self.gains is None else self.gains[kept],
            second_labels=None if self.second_labels is None else self.second_labels[kept],
            notes=(*self.notes, f"{unwanted.sum():,} of {len(unwanted):,} cases were set aside: {reason}."),
        )
