"""The eventsourcing library's versions, ordered log and followers."""

from aftercrash import Mutant, Scenario, Subject
from aftercrash.adapters.eventsourcing import adapter
from aftercrash.model.eventsourcing import EventLog


def unsupported(subject: Subject) -> str | None:
    if subject.release.release < (9, 3):
        return "the driver needs 9.3 or later"
    if subject.release.release < (9, 4) and subject.backend == "postgresql":
        return "before 9.4, saves fail here at random with: Couldn't get all notification IDs"
    return None


scenario = Scenario(
    name="eventsourcing.log",
    about="compare-and-swap, an ordered log, catch-up, and a follower that crashes",
    model=EventLog(),
    adapter=adapter,
    backends=("sqlite", "postgresql"),
    faults=("crash", "lost-response", "pause"),
    calls={"quick": 1000, "ci": 5000},
    unsupported=unsupported,
    mutants=(
        Mutant(
            "a follower records its events apart from its position",
            [
                (
                    "projection.py",
                    "        recordings = self._record(processing_event)\n",
                    "        recordings = self.save(*processing_event.events)\n"
                    "        self._record(ProcessingEvent(tracking=tracking))\n",
                )
            ],
            breaks="a consumer that drops repeats by id sees each event once",
        ),
        Mutant(
            "a save that conflicts keeps its earlier events",
            [
                (
                    "sqlite.py",
                    "self.connection.rollback()\n                raise",
                    "self.connection.commit()\n                raise",
                )
            ],
            breaks="a repeated append adds no event",
            backends=("sqlite",),
        ),
    ),
)
