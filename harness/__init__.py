"""Checks that a system recovers as its contract says. These names are the public API."""

from aftercrash.adapter import Adapter, Program, Target
from aftercrash.contract import Action, Eventually, Model, Outcome, Rule, Transition
from aftercrash.inside.context import Context
from aftercrash.patterns import ANY, OneOf
from aftercrash.scenario import Effort, JudgedAfter, Mutant, Scenario, Start, Subject
from aftercrash.store import Store

__all__ = [
    "ANY",
    "Action",
    "Adapter",
    "Context",
    "Effort",
    "Eventually",
    "JudgedAfter",
    "Model",
    "Mutant",
    "OneOf",
    "Outcome",
    "Program",
    "Rule",
    "Scenario",
    "Start",
    "Store",
    "Subject",
    "Target",
    "Transition",
]
