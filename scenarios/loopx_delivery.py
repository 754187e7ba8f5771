"""LoopX's return pump: a result reaches the conversation that asked for it, once."""

from aftercrash import Action, Effort, Scenario, Start
from aftercrash.adapters import loopx
from aftercrash.adapters.loopx.delivery.mutants import MUTANTS
from aftercrash.adapters.loopx.delivery.reader import read
from aftercrash.adapters.loopx.surfaces import setup as surfaces_setup
from aftercrash.model.loopx.claims import CLAIMS
from aftercrash.model.loopx.delivery import OPENING, Deliveries

WEB, LARK = Action("open", chat="web"), Action("open", chat="lark")
REPORT, PUMP = Action("report", result="conclusion"), Action("pump", "app", service="up")
DEEP = (0, 0, 2)

# Only the Todo is in the authority store, so the other backends add little.
FEW = Effort(witnesses=8, faulted=0, traces=1, length=4, explore=10_000)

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
        Start("a question", [LARK], (0, 0, 1), faulted=[OPENING[0]]),
        Start("a request from the App", [WEB, *OPENING], DEEP, faulted=[REPORT]),
        Start("a request from Lark", [LARK, *OPENING], DEEP),
        Start("progress for Lark", [LARK, *OPENING, REPORT.but(result="progress")], (0, 0, 3)),
        Start("a result for the App", [WEB, *OPENING, REPORT], DEEP, faulted=[PUMP]),
        Start("a result for Lark", [LARK, *OPENING, REPORT], DEEP, faulted=[PUMP]),
    ),
    effort={
        "quick": FEW,
        "quick file": FEW._replace(witnesses=30),
        "ci": FEW._replace(witnesses=30),
        "ci file": FEW._replace(witnesses=110, traces=6, length=10),
        "deep": FEW._replace(witnesses=600, traces=100, length=14),
    },
    downtime=loopx.DOWNTIME,
    unsupported=surfaces_setup.unsupported,
    fault_verbs=("ask", "report", "pump"),
    not_qualified=surfaces_setup.NOT_QUALIFIED,
    claims=CLAIMS,
    milestones=("M3",),
    mutants=MUTANTS,
)
