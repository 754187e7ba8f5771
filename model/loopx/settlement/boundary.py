"""The typed boundary of a Turn: what its decoders admit, and that its decision is pure.

The driver builds each case by its name. Neither verb changes the store.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from aftercrash.api.contract import Action, Rule
from aftercrash.model.loopx.settlement.rules import EFFECTS_RFC, RECOVERY_RFC

VERBS = ("decode", "decide")
TYPED = "1.2.4"
"""The first release with the second version of the settlement request, which holds every decision."""

ILLEGAL = Rule("illegal combinations are refused", RECOVERY_RFC, claim="legal internal states")
SUPPORTED = Rule(
    "omitted, null and cleared input keeps its meaning", RECOVERY_RFC, claim="legal internal states"
)
FEATURE_OFF = Rule(
    "a feature that is off changes nothing", RECOVERY_RFC, "1.4.0", claim="legal internal states"
)
PURE = Rule(
    "the same facts give the same decision, unchanged, with no IO or clock",
    EFFECTS_RFC,
    TYPED,
    claim="deterministic decisions",
)
RULES = (ILLEGAL, SUPPORTED, FEATURE_OFF, PURE)


class Cases(NamedTuple):
    rule: Rule
    decisions: dict[str, Any]
    since: str = ""


def _refused(*cases: str) -> dict[str, str]:
    return dict.fromkeys(cases, "refused")


GROUPS = {
    "illegal results": Cases(
        ILLEGAL,
        _refused(
            "another schema",
            "another Turn's key",
            "a failure kind",
            "phases that the host can't complete",
            "an unknown field",
            "progress with no next action",
            "a stop with a path delta",
            "progress with a path delta",
            "a replan that is also unchanged",
            "a replan with no vision",
            "a completion with no lifecycle adapter",
        ),
    ),
    "supported results": Cases(
        SUPPORTED,
        dict.fromkeys(
            (
                "summary omitted",
                "summary null",
                "summary cleared",
                "path delta omitted",
                "path delta cleared",
            ),
            "as plain",
        ),
    ),
    "results with memory off": Cases(
        FEATURE_OFF, dict.fromkeys(("a reflection", "an oversized reflection"), "as plain"), FEATURE_OFF.since
    ),
    "illegal settlements": Cases(
        ILLEGAL,
        _refused(
            "the old request version",
            "no validation",
            "a spend with no writeback",
            "a phase with no receipt",
            "two intents",
            "an intent out of order",
            "another operation's intent",
            "another operation's receipt",
            "another operation's journal",
            "a readback with no intent",
            "a return and a readback together",
            "a closeout for progress",
            "a closeout that nobody asked for",
            "an intent after the last effect",
            "a failure kind that completes",
            "a Todo id that is no string",
            "an unknown identity version",
        ),
        TYPED,
    ),
    "supported settlements": Cases(
        SUPPORTED,
        {
            "optional fields omitted": "prepare_and_execute durable_writeback",
            "optional fields null": "prepare_and_execute durable_writeback",
            "optional fields cleared": "prepare_and_execute durable_writeback",
            "an identity with no version": "prepare_and_execute durable_writeback",
            "an intent": "resolve_prepared durable_writeback",
            "absent, payload omitted": "execute_prepared durable_writeback",
            "absent, payload null": "execute_prepared durable_writeback",
            "a return with no ref": "checkpoint durable_writeback",
            "a readback with no ref": "checkpoint durable_writeback",
            "a refusal": "abort_prepared durable_writeback",
            "written back": "prepare_and_execute quota_spend",
            "spent, with a closeout to come": "prepare_and_execute terminal_closeout",
            "spent": "complete",
        },
        TYPED,
    ),
}


IMPURE = Cases(
    PURE, dict.fromkeys(("differs", "changes its input", "does IO", "reads a clock"), ()), PURE.since
)
"""`decide` takes every settlement above, and lists those on which the decision shows each flaw."""

ACTIONS = (*(Action("decode", group=name) for name in GROUPS), Action("decide"))


def cases(request: Action) -> Cases:
    return GROUPS[request["group"]] if request.verb == "decode" else IMPURE
