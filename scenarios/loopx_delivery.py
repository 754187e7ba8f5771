"""LoopX's return pump: a result reaches the conversation that asked for it, once."""

from aftercrash import Action, Scenario, Start
from aftercrash.adapters import loopx
from aftercrash.adapters.loopx.delivery.mutants import MUTANTS
from aftercrash.adapters.loopx.delivery.reader import read
from aftercrash.adapters.loopx.surfaces import setup as surfaces_setup
from aftercrash.model.loopx.claims import CLAIMS
from aftercrash.model.loopx.delivery import OPENING, Deliveries

WEB, LARK = Action("open", chat="web"), Action("open", chat="lark")
REPORT = Action("report", result="conclusion")

scenario = Scenario(
    "loopx.delivery",
    Deliveries(),
    surfaces_setup.adapter(
        "delivery",
        read,
        "conversations written through LoopX's Chat store, with no model",
        "a sender in place of the Lark adapter, whose service keeps one message for each idempotency key",
    ),
    about="A worker's results return to their conversation while the App crashes and the service fails.",
    backends=("file", "sqlite", "postgresql"),
    faults=("crash", "lost-response", "lease-expiry"),
    starts=(
        Start("a question", [LARK]),
        Start("a request from the App", [WEB, *OPENING]),
        Start("a request from Lark", [LARK, *OPENING]),
        Start("progress for Lark", [LARK, *OPENING, REPORT.but(result="progress")]),
        Start("a result for the App", [WEB, *OPENING, REPORT]),
        Start("a result for Lark", [LARK, *OPENING, REPORT]),
    ),
    calls={"quick": 400, "ci": 1200},
    downtime=loopx.DOWNTIME,
    unsupported=surfaces_setup.unsupported,
    fault_verbs=("ask", "report", "pump"),
    not_qualified=surfaces_setup.NOT_QUALIFIED,
    claims=CLAIMS,
    milestones=("M3",),
    mutants=MUTANTS,
)
