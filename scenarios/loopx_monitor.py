"""LoopX's monitors: quiet, then due, then polled once, through crashes and retries."""

from aftercrash import Action, Scenario, Start
from aftercrash.adapters import loopx
from aftercrash.adapters.loopx.monitor.mutants import MUTANTS
from aftercrash.adapters.loopx.monitor.reader import read
from aftercrash.adapters.loopx.surfaces import setup as surfaces_setup
from aftercrash.model.loopx.claims import CLAIMS
from aftercrash.model.loopx.monitor import CADENCE, Monitors

SOFT, WATCH, BEAT = Action("soften"), Action("watch", due=0), Action("beat")
POLL = Action("poll", hash="h1")

scenario = Scenario(
    "loopx.monitor",
    Monitors(),
    surfaces_setup.adapter("monitor", read, "a scripted host and validator"),
    about="A monitor falls due and is polled; a material change makes one successor, and nothing is spent.",
    backends=("file", "sqlite", "postgresql"),
    faults=("crash", "lost-response", "lease-expiry"),
    starts=(
        Start("a quiet monitor", [SOFT, WATCH.but(due=600, expires=3000)]),
        Start("a selected monitor", [SOFT, WATCH, BEAT]),
        Start("a second poll", [SOFT, WATCH, BEAT, POLL, Action("clock", seconds=CADENCE), BEAT]),
        # The lease is live for the poll, and has ended when a crashed poll is retried.
        Start("a lease about to end", [WATCH, Action("lease", ttl=5), BEAT]),
    ),
    calls={"quick": 260, "ci": 400},
    downtime=loopx.DOWNTIME,
    unsupported=surfaces_setup.unsupported,
    fault_verbs=("beat", "poll"),
    not_qualified=surfaces_setup.NOT_QUALIFIED,
    claims=CLAIMS,
    milestones=("M3",),
    mutants=MUTANTS,
)
