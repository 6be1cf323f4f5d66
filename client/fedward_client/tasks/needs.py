"""Whether a site has the tables that a task needs."""

from fedward_client.records.model import Records
from fedward_shared.errors import FedwardError
from fedward_shared.tasks import BaseTask


def check_tables(task: BaseTask, records: Records, labelled: bool) -> tuple[str, ...]:
    """Refuse records without a table that the cases need. Return notes on those that only features need."""
    needed = dict.fromkeys(task.case_tables, "its cases need")
    needed = dict.fromkeys(task.label_tables if labelled else (), "its labels need") | needed
    if lacking := [name for name in needed if not len(getattr(records, name))]:
        remedy = "which these records lack or which has no usable rows. Add it to the source; `site check` shows why."
        raise FedwardError(*(f"{needed[name]} the table `{name}`, {remedy}" for name in lacking))
    unfed = [name for name in task.features.tables if not len(getattr(records, name))]
    return tuple(f"the records have no `{name}`, so the features that read them are empty." for name in unfed)
