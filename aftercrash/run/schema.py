"""report.json."""

from __future__ import annotations

from typing import Literal

from pydantic import BaseModel, model_validator

from aftercrash.api.claims import Claim, Milestone
from aftercrash.findings.finding import Finding
from aftercrash.findings.records import RecordResult
from aftercrash.run import older_reports
from aftercrash.run.verdict import EXIT, Verdict, verdict_of, worst
from aftercrash.search.trials import CRASHES, DEPTH, RECORDS, RULES


class TargetInfo(BaseModel):
    name: str
    version: str
    digest: str
    spec: str = ""


class Origin(BaseModel):
    """Where a result was made, for the command that repeats a finding. Each is an absolute path, or ""."""

    folder: str = ""
    """The working folder."""
    suite: str = ""
    target: str = ""
    """Set if the target was found by a path."""
    repository: str = ""
    """Set if the target is a git ref: the folder in which that was looked up."""


class Property(BaseModel):
    name: str
    source: str = ""
    claim: str = ""
    left_open: bool = False
    exercised: int
    required: bool = False
    """It is a `sometimes` property: a run that never meets it is inconclusive."""


class PointCount(BaseModel):
    action: str
    fault: str
    point: str
    count: int


class Depth(BaseModel):
    start: str
    planned: int
    complete: int


class Tier(BaseModel):
    name: str
    done: int
    total: int
    """For `depth`, both are numbers of steps past a set-up."""


class Change(BaseModel):
    """A reply or readback that differs between two targets, though both conform."""

    id: str
    action: str
    path: str
    base: str
    head: str
    trace: list[str]
    accepted: str = ""


class Comparison(BaseModel):
    base: Result
    """Its findings say which are fixed in head."""
    verdict: Verdict = "inconclusive"
    judged_as: str
    unsupported: str = ""
    """Why base can't be run on this backend, if it can't."""
    steps_compared: int = 0
    changes: list[Change] = []


class Planted(BaseModel):
    scenario: str
    backend: str
    target: TargetInfo
    name: str
    breaks: str
    outcome: Literal["caught", "missed", "error", "inconclusive"] = "inconclusive"
    seconds: float = 0
    profile: str = ""
    """The last that was searched."""
    note: str = ""
    finding: Finding | None = None
    declared_claims: list[Claim] = []

    def verdict(self) -> Verdict:
        if self.outcome == "caught":
            return "pass"
        return "violation" if self.outcome == "missed" else self.outcome


class Qualification(BaseModel):
    """A claim or a milestone."""

    name: str
    about: str
    status: Literal["supported", "partial", "refuted", "not qualified"]
    evidence: list[str]
    against: list[str]
    limits: list[str]


class Result(BaseModel):
    scenario: str
    backend: str
    verdict: Verdict = "inconclusive"
    seed: int
    profile: str
    shard: tuple[int, int] = (1, 1)
    target: TargetInfo
    origin: Origin = Origin()
    search_seconds: float = 0
    traces: int = 0
    steps: int = 0
    crash_states: int = 0
    images: int = 0
    recovered_outcomes: int = 0
    skipped_points: int = 0
    """What the `crashes` tier left undone."""
    real_kills: int = 0
    restarts: int = 0
    images_checked: int = 0
    traces_cut_short: int = 0
    budget_cut: bool = False
    faults_fired: dict[str, int] = {}
    """Has a key for each declared fault."""
    faults_unfired: dict[str, int] = {}
    never_crashed: list[str] = []
    """Verbs that wrote, and met no crash."""
    tiers: list[Tier] = []
    exhaustive: list[Depth] = []
    """The `depth` tier, for each start."""
    findings: list[Finding] = []
    records: list[RecordResult] = []
    """How each recorded counterexample of the scenario ran here."""
    errors: list[str] = []
    shortfalls: list[str] = []
    """Why the result is inconclusive, besides faults that never fired and situations never seen."""
    unmet_assumptions: dict[str, int] = {}
    properties: list[Property] = []
    points: list[PointCount] = []
    bounds: str = ""
    leaves_out: list[str] = []
    supplies: list[str] = []
    not_qualified: dict[str, str] = {}
    milestones: list[str] = []
    """Those of `declared_milestones` that it is evidence for."""
    declared_claims: list[Claim] = []
    declared_milestones: list[Milestone] = []
    search: list[str] = []
    plan: str = ""
    """In a shard, a digest of the faults and of the survey's plan."""
    schedule: str = ""
    """In a shard, a digest of the work that followed from its survey."""
    code: str = ""
    """In a shard, a digest of the suite, the project's code that it uses, and aftercrash."""
    digests: dict[str, list[str]] = {}
    """In a shard, its crash states and outcomes, so that `merge` counts each once."""
    comparison: Comparison | None = None

    def standing(self) -> Verdict:
        """Its part in the report's verdict. In a comparison, only what is new counts against head."""
        return self.comparison.verdict if self.comparison else self.verdict

    def gaps(self) -> list[str]:
        """Everything that stands between this result and a pass. One shard alone is not asked for coverage."""
        if self.shard != (1, 1) or not self.traces:
            idle = not (self.traces or self.errors or self.shortfalls)
            return ["no trace was run"] if idle else self.shortfalls
        unfired = [f"the fault {name} never fired" for name, count in self.faults_fired.items() if not count]
        unseen = [
            f"never seen: {each.name}" for each in self.properties if each.required and not each.exercised
        ]
        return [*self.shortfalls, *unfired, *unseen]

    def set_tiers(self, counted: list[Tier]) -> None:
        """Give it the tiers that count trials, and work out the first and the last."""
        self.tiers = []
        if self.records:
            replayed = sum(each.outcome != "not run" for each in self.records)
            self.tiers.append(Tier(name=RECORDS, done=replayed, total=len(self.records)))
        self.tiers += counted
        planned = max((each.planned for each in self.exhaustive), default=0)
        if planned and self.shard == (1, 1):
            unfinished = (each.complete for each in self.exhaustive if each.complete < each.planned)
            self.tiers.append(Tier(name=DEPTH, done=min(unfinished, default=planned), total=planned))
        self.skipped_points = sum(each.total - each.done for each in counted if each.name == CRASHES)

    def counted_tiers(self) -> list[Tier]:
        return [each for each in self.tiers if each.name not in (RECORDS, DEPTH)]

    def left_work_undone(self) -> bool:
        """Whether some tier is not whole, or was never planned. Depth has no end, so it is left out."""
        tiers = self.counted_tiers()
        unplanned = [each.name for each in tiers] == [RULES]
        return unplanned or any(each.done < each.total for each in tiers)

    def all_gaps(self) -> list[str]:
        """Its gaps, or in a comparison, why that is not whole."""
        if not self.comparison:
            return self.gaps()
        base, own = self.comparison.base, self.gaps()
        if self.findings:
            # A finding that both sides share keeps both from the same situations.
            own = [gap for gap in own if not (gap.startswith("never seen") and gap in base.gaps())]
        unjudged = [each for each in self.findings if each.change == "undetermined" and not each.accepted]
        return [
            *own,
            *(f"base: {note}" for note in (*base.errors, *base.shortfalls)),
            *(f"base can't be judged on {each.property!r}" for each in unjudged),
        ]

    def introduced(self) -> list[Finding]:
        return [each for each in self.findings if each.change == "introduced" and not each.accepted]

    def decide(self) -> None:
        violations = [each for each in self.findings if each.is_violation()]
        self.verdict = verdict_of(violations, self.errors, self.gaps(), self.findings)
        if self.comparison:
            self.comparison.verdict = verdict_of(
                self.introduced(), self.errors, self.all_gaps(), self.findings
            )


class Report(BaseModel):
    schema_version: Literal[1] = 1
    verdict: Verdict = "inconclusive"
    serial: int = 0
    """Higher than that of any older report that had to be left in the same folder."""
    results: list[Result] = []
    errors: list[str] = []
    """Why the command broke, if it did."""
    shortfalls: list[str] = []
    """Why the command gave no results, if it did not break."""
    not_qualified: dict[str, str] = {}
    """Scenarios and backends that were not run, with the reason for each."""
    stale: list[str] = []
    """Accepted changes that a comparison did not meet."""
    mutants: list[Planted] = []
    unexercised: dict[str, list[str]] = {}
    """By scenario, the properties that no mutant and no recorded defect has made fail."""
    claims: list[Qualification] = []
    milestones: list[Qualification] = []

    @model_validator(mode="after")
    def _declare_older_claims(self) -> Report:
        """A report of 0.1.0 has its claims only at the top, and `merge` needs them in each result."""
        parts: list[Result | Planted] = [*self.results, *self.mutants]
        if not self.claims or any("declared_claims" in part.model_fields_set for part in parts):
            return self
        for part in parts:
            part.declared_claims = [
                older_reports.claim(place, each.name, each.about) for place, each in enumerate(self.claims)
            ]
        for result in self.results:
            result.declared_milestones = [
                older_reports.milestone(place, each.name, each.about, each.limits, self.claims[0].name)
                for place, each in enumerate(self.milestones)
            ]
        return self

    def decide(self) -> None:
        # A shard may have no unit of a small job. It is inconclusive only if it had no work at all.
        busy = [
            each
            for each in self.results
            if each.shard == (1, 1) or each.traces or each.errors or each.shortfalls
        ]
        verdicts = [*map(Result.standing, busy), *map(Planted.verdict, self.mutants)]
        if self.errors:
            verdicts.append("error")
        if self.shortfalls:
            verdicts.append("inconclusive")
        self.verdict = worst(verdicts)

    def exit_code(self, strict: bool = False) -> int:
        return 1 if strict and self.verdict == "known" else EXIT[self.verdict]
