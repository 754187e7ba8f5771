"""LoopX's monitors: quiet, then due, then polled once, through crashes and retries."""

from aftercrash import Action, Effort, Scenario, Start
from aftercrash.adapters import loopx
from aftercrash.adapters.loopx.monitor.mutants import MUTANTS
from aftercrash.adapters.loopx.monitor.reader import read
from aftercrash.adapters.loopx.surfaces import setup as surfaces_setup
from aftercrash.model.loopx.claims import CLAIMS
from aftercrash.model.loopx.monitor import CADENCE, Monitors

SOFT, WATCH, BEAT = Action("soften"), Action("watch", due=0), Action("beat")
POLL = Action("poll", hash="h1")
CHANGE = POLL.but(material=True, successor="follow-up")
DEEP = (0, 0, 2)

# The backends share LoopX's decisions, so only the cheapest tries every rule.
FEW = Effort(witnesses=3, faulted=0, traces=1, length=4, explore=5000)

scenario = Scenario(
    "loopx.monitor",
    Monitors(),
    surfaces_setup.adapter("monitor", read, "a scripted host and validator"),
    about="A monitor falls due and is polled; a material change makes one successor, and nothing is spent.",
    backends=("file", "sqlite", "postgresql"),
    faults=("crash", "lost-response", "lease-expiry"),
    starts=(
        Start("a quiet monitor", [SOFT, WATCH.but(due=600, expires=3000)], DEEP),
        Start("a selected monitor", [SOFT, WATCH, BEAT], DEEP, faulted=[CHANGE]),
        Start(
            "a second poll",
            [SOFT, WATCH, BEAT, POLL, Action("clock", seconds=CADENCE), BEAT],
            DEEP,
            # The first poll's hash again, with another meaning.
            plain=[Action("repeat", material=True, successor="follow-up")],
        ),
        # The lease is live for the poll, and has ended when a crashed poll is retried.
        Start("a lease about to end", [WATCH, Action("lease", ttl=5), BEAT], DEEP, faulted=[POLL]),
    ),
    effort={
        "quick": FEW._replace(images=2),
        "quick file": FEW._replace(witnesses=6, images=4),
        "ci": FEW._replace(images=7),
        "ci file": FEW._replace(witnesses=19, images=5),
        "deep": FEW._replace(witnesses=300, traces=30, length=8, images=None),
    },
    downtime=loopx.DOWNTIME,
    unsupported=surfaces_setup.unsupported,
    fault_verbs=("beat", "poll"),
    not_qualified=surfaces_setup.NOT_QUALIFIED,
    claims=CLAIMS,
    milestones=("M3",),
    mutants=MUTANTS,
)
