"""A small store for agent runs that meets the run-store and completion-ledger contracts.

It is the harness's worked example, and shares no code with the models that judge it.
"""
