"""A hospital in a real federation: its folder, its approvals, its ledger and its line to the coordinator."""
