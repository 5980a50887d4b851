"""Seeded random histories of one assertion, written through the public functions."""

import datetime
import os
import random

import psycopg2

CHECKS = ("count", "rows")
PATHS = ("", "/a", "/b", "/a/x", "/a/y", "/b/x", "/a/x/1", "/a-1")
NOTHING_TO_WAIVE = "IQ023"


def seeds(count):
    """HISTORIES=5000 tries more than count, and HISTORIES=41:42 only the seed 41."""
    return range(*map(int, os.environ.get("HISTORIES", str(count)).split(":")))


def call(db, function, *arguments, **named):
    parts = ["%s"] * len(arguments) + [f"{name} => %s" for name in named]
    return db.value(f"SELECT incql.{function}({', '.join(parts)})", *arguments, *named.values())


class History:
    """Declares the assertion h<seed>. Each step() adds a random event, as a superuser.

    Event times are whole hours in the past. Waivers expire after one hour, three or never.
    """

    def __init__(self, db, seed, profiles=("exact", "loose")):
        self.db, self.random, self.name = db, random.Random(seed), f"h{seed}"
        self.start = db.value("SELECT clock_timestamp()")
        self.profiles = profiles
        # Each history has a temper of its own, or nearly all would end with a closed gate.
        self.scopes = [self.name + path for path in PATHS[:self.pick(1, 2, 3, 3, 5, 8)]]
        self.checks = CHECKS[:self.pick(1, 2)]
        self.required = list(self.pick((), (), self.checks[:1], self.checks))
        self.disorder = self.pick(0.05, 0.2, 0.5)
        self.marks = self.pick((), (), ("watermark",), ("watermark", "stream_position"))
        self.open_runs, self.reported, self.waivers = [], [], []
        call(db, "declare_assertion", self.name, required_checks=self.required)

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, probability):
        return self.random.random() < probability

    def hours(self, count):
        return self.start + datetime.timedelta(hours=count)

    def some_marks(self, probability):
        values = {"watermark": self.hours(-self.pick(1, 2, 3)), "stream_position": self.pick(1, 2)}
        return {mark: values[mark] for mark in self.marks if self.chance(probability)}

    def start_run(self):
        profile = self.pick(*self.profiles) if self.chance(self.disorder / 2) else self.profiles[0]
        self.open_runs.append(call(self.db, "start_run", self.name, self.pick("s1", "s1", "s2"),
                                   "t", profile, **self.some_marks(0.4)))
        return self.open_runs[-1]

    def some_run(self):
        """Mostly the latest. An earlier one makes a late arrival."""
        if not self.open_runs:
            return self.start_run()
        return self.pick(*self.open_runs) if self.chance(self.disorder) else self.open_runs[-1]

    def observe(self, run, scope, check, lifecycle, outcome, assurance, **more):
        self.reported.append((call(self.db, "observe", run, scope, lifecycle, outcome, assurance,
                                   check, **more), scope, check))
        return self.reported[-1][0]

    def report(self, run, scope, check, **more):
        lifecycle, assurance = "complete", "verified"
        outcome = self.pick("passed", "passed", "passed", "failed")
        if self.chance(self.disorder / 2):
            lifecycle = self.pick("pending", "running", "running", "blocked", "superseded")
        if self.chance(self.disorder / 2):
            outcome = self.pick("mixed", "errored", "skipped", "unsupported", "undetermined")
        if self.chance(self.disorder):
            assurance = self.pick("attested", "attested", "sampled", "unknown")
        if self.chance(self.disorder):
            more["finality"] = self.pick("provisional", "final")
        if self.chance(self.disorder):
            more["event_time"] = self.hours(-self.pick(1, 3, 5))
        if self.chance(self.disorder / 2):
            more["source_snapshot"] = "s3"
        if self.chance(0.2 if outcome == "passed" else 0.7):
            more["fingerprint"] = self.pick("f1", "f1", "f2")
        if self.chance(0.5):
            more["total"] = self.pick(5, 7)
            more["covered"] = more["total"] if assurance == "verified" else self.pick(2, 5)
        self.observe(run, scope, check, lifecycle, outcome, assurance,
                     **self.some_marks(0.3), **more)

    def children(self, scope, scopes=None):
        return [child for child in scopes or self.scopes if child.rpartition("/")[0] == scope]

    def report_one(self):
        leaves = [scope for scope in self.scopes if not self.children(scope)]
        scope = self.pick(*(self.scopes if self.chance(0.25) else leaves))
        self.report(self.some_run(), scope, self.pick(*self.checks))

    def declare(self):
        scope = self.pick(self.name, *self.scopes)
        count = self.pick(0, 1, 2, 3) if self.chance(0.3) else len(self.children(scope))
        if self.chance(0.25):
            self.report(self.some_run(), scope, self.pick(*self.checks), expected_children=count)
            return
        lifecycle = self.pick("pending", "running", "blocked", "complete", "complete")
        self.observe(self.some_run(), scope, "population", lifecycle,
                     "errored" if self.chance(0.15) else "undetermined", "unknown",
                     expected_children=self.pick(count, count, None))

    def some_tree(self):
        """The root and some scopes below it, so that populations grow, shrink and split."""
        tree = [self.name]
        for scope in self.scopes[1:]:
            if scope.rpartition("/")[0] in tree and self.chance(0.8):
                tree.append(scope)
        return tree

    def full_run(self):
        run, tree = self.start_run(), self.some_tree()
        if self.chance(0.5):
            self.observe(run, self.name, "population", "running", "undetermined", "unknown")
        for scope in tree:
            for check in self.checks:
                if not self.children(scope, tree) and not self.chance(self.disorder / 4):
                    self.report(run, scope, check)
        if not self.chance(self.disorder / 2):
            self.finish(run, covers_all=True)

    def finish(self, run, covers_all):
        self.open_runs.remove(run)
        call(self.db, "finish_run", run, covers_all)

    def finish_one(self):
        self.finish(self.some_run(), self.chance(0.7))

    def supersede(self):
        if self.reported:
            earlier, scope, check = self.pick(*self.reported[-6:])
            if check != "population":
                self.report(self.some_run(), scope, check, supersedes=earlier)

    def revoke(self):
        candidates = [row[0] for row in self.reported[-6:]] + self.waivers[-2:]
        if candidates:
            call(self.db, "revoke", self.pick(*candidates), "a slip")

    def waive(self):
        expires_at = self.pick(None, None, self.hours(1), self.hours(3))
        try:
            self.waivers.append(call(self.db, "waive", self.pick(*self.scopes), "known", "TICKET-1",
                                     expires_at=expires_at))
        except psycopg2.Error as error:
            if error.pgcode != NOTHING_TO_WAIVE:
                raise

    def step(self):
        weights = {self.report_one: 6, self.full_run: 3, self.waive: 4, self.start_run: 2,
                   self.declare: 5 * self.disorder, self.finish_one: 2 * self.disorder,
                   self.supersede: 4 * self.disorder, self.revoke: 4 * self.disorder}
        self.random.choices(list(weights), list(weights.values()))[0]()

    def steps(self):
        """Grows the whole history, pausing after each event."""
        for _ in range(self.random.randint(3, 18)):
            self.step()
            yield

    def grow(self):
        for _ in self.steps():
            pass
        return self

    def observations(self):
        return self.db.run("""
            SELECT o.id, o.recorded_at, run_id, origin, scope, check_name, lifecycle, outcome,
                   assurance, finality, profile, source_snapshot, target_snapshot, watermark,
                   stream_position, event_time, expected_children, supersedes, fingerprint,
                   waived_observations, waived_checks, expires_at
            FROM incql.observations o JOIN incql.assertions a ON a.id = o.assertion_id
            WHERE a.name = %s ORDER BY o.id""", self.name)

    def runs(self):
        return self.db.run("SELECT * FROM incql.run_history WHERE assertion = %s ORDER BY id",
                           self.name)

    def describe(self):
        """For the message of a failed test."""
        lines = [f"{self.name}, requiring {self.required}"]
        for o in self.observations():
            facts = {name: getattr(o, name) for name in (
                "expected_children", "supersedes", "stream_position", "fingerprint",
                "waived_observations", "waived_checks", "source_snapshot", "profile")}
            for name in "watermark", "event_time", "expires_at":
                time = getattr(o, name)
                facts[name] = time and round((time - self.start).total_seconds() / 3600) or None
            lines.append(f"{o.id} run {o.run_id} {o.scope} {o.check_name} {o.lifecycle} "
                         f"{o.outcome} {o.assurance} {o.finality} "
                         + " ".join(f"{k}={v}" for k, v in facts.items() if v not in (None, [])))
        return "\n".join(lines)
