"""The completion ledger: typed facts, one write boundary and one logical view."""
