"""Checks that a system recovers as its contract says. These names are the public API."""

from aftercrash.api.adapter import Adapter, Program, Target
from aftercrash.api.claims import Claim, Milestone
from aftercrash.api.context import Context
from aftercrash.api.contract import Action, Eventually, Model, Outcome, Rule, Transition
from aftercrash.api.patterns import ANY, OneOf
from aftercrash.api.scenario import JudgedAfter, Mutant, Start, Subject
from aftercrash.api.sequence import Continue, in_steps
from aftercrash.api.store import Store
from aftercrash.scenario import Scenario

__all__ = [
    "ANY",
    "Action",
    "Adapter",
    "Claim",
    "Context",
    "Continue",
    "Eventually",
    "JudgedAfter",
    "Milestone",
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
    "in_steps",
]
