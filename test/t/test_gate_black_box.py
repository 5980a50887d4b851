"""Random histories on real tables never open the gate over a difference that was found.

The oracle reads the tables itself. It knows what each kind of run promises to look at, and nothing
of the projection rule. GATE_STEPS=50000 runs more steps, and GATE_SEED says where to begin.
"""

import collections
import itertools
import json
import os
import random

import psycopg2
import pytest

from histories import call
from support import release_bindir

DAYS = range(3)
STRICT, LENIENT = "{verified,sampled,attested}", "{verified,sampled,attested,waived}"
NOTHING_TO_WAIVE, REFUSED = "IQ023", ("55000", "22023")

Row = collections.namedtuple("Row", "id day seq v")
# What is wrong with one key on one day: its rows in the source and in the target.
Fault = collections.namedtuple("Fault", "id day source target")


class Check:
    """What is known of one assertion. A finding is some faults, of which at least one was seen."""

    def __init__(self, history, name):
        self.history, self.db, self.name = history, history.db, name
        self.findings, self.ever_found, self.waivers = set(), set(), {}

    def found(self, faults, each=True):
        self.findings |= {frozenset([f]) for f in faults} if each else {frozenset(faults)}
        self.findings.discard(frozenset())
        self.ever_found |= set(faults)

    def under(self, scope, faults):
        days = [int(part[4:]) for part in scope.split("/") if part.startswith("day=")]
        return {fault for fault in faults if not days or fault.day == days[0]}

    def note_failures(self, run, faults, are_all_read):
        for scope in self.db.column("""SELECT scope::text FROM incql.observations
                                       WHERE run_id = %s AND outcome = 'failed'""", run):
            self.found(self.under(scope, faults), each=are_all_read and "bucket=" not in scope)

    def last_run(self):
        return self.db.row("""SELECT id, status FROM incql.run_history WHERE assertion = %s
                              ORDER BY id DESC LIMIT 1""", self.name)

    def waive(self):
        failed = self.db.column("""SELECT scope FROM incql.project(%s)
                                   WHERE outcome IN ('failed', 'mixed') ORDER BY 1""", self.name)
        for scope in failed if self.history.chance(0.7) else failed[-1:]:
            try:
                waiver = call(self.db, "waive", scope, "known", "T-1")
                self.waivers[waiver] = self.under(scope, self.ever_found)
                self.history.say(f"waive {scope}")
            except psycopg2.Error as error:
                assert error.pgcode == NOTHING_TO_WAIVE

    def revoke(self):
        passes = self.db.column("""SELECT o.id FROM incql.project(%s) s JOIN incql.observations o
                                   ON o.id = ANY (s.observation_ids) WHERE o.outcome = 'passed'
                                   AND o.assurance <> 'waived' ORDER BY 1""", self.name)
        if candidates := [*self.waivers, *self.waivers, *passes[-1:]]:
            chosen = self.history.pick(*candidates)
            call(self.db, "revoke", chosen, "a slip")
            self.waivers.pop(chosen, None)
            self.history.say(f"revoke {chosen}")

    def opens(self, accept):
        return self.db.value("SELECT incql.passes(%s, %s::incql.assurance[])", self.name, accept)

    def hold_to_oracle(self, met):
        faults = self.faults()
        places = {(fault.id, fault.day) for fault in faults}
        self.findings = {finding for finding in self.findings
                         if all((fault.id, fault.day) in places for fault in finding)}
        if self.findings:
            met["known difference"] += 1
            assert not self.opens(STRICT), self.history.describe(self.findings)
        waived = set().union(*self.waivers.values())
        unwaived = [finding for finding in self.findings
                    if finding <= faults and not finding & waived]
        if self.findings and self.opens(LENIENT):
            met["open by a waiver"] += 1
            assert not unwaived, self.history.describe(unwaived)


class Comparison(Check):
    def __init__(self, history):
        super().__init__(history, f"c{history.seed}")
        self.levels = history.pick(["day"], ["day"], ["day"], [])
        self.read_up_to, self.is_reloaded, self.old_read = None, False, None
        call(self.db, "verify", self.name, "src", "tgt", ["id"], self.levels,
             json.dumps({"buckets": 2} if history.chance(0.15) else {}))

    def faults(self):
        sides = collections.defaultdict(lambda: ([], []))
        for side, table in enumerate(("src", "tgt")):
            for row in self.history.rows(table):
                sides[row.id, row.day][side].append(row)
        return {Fault(*place, tuple(source), tuple(target))
                for place, (source, target) in sides.items() if source != target}

    def some_options(self):
        pick, chance = self.history.pick, self.history.chance
        options = {}
        if chance(0.5):
            options.update(watermark_column=pick("seq", "seq", "seq", "id"),
                           watermark=pick(6, 10, 14, 20, 40))
        if chance(0.45):
            options[pick("recheck_failed", "incremental") if options else "recheck_failed"] = True
        if chance(0.15):
            options["sample"] = pick(0.3, 0.6)
        elif chance(0.25):
            options.update(pick({"strategy": "staged"}, {"strategy": "full_materialization"},
                                {"strategy": "keyed_digest"}, {"keep_rows": 2},
                                {"strategy": "row_count", "coverage": "counts"},
                                {"strategy": "aggregate", "coverage": "aggregates"}))
        return options

    def run(self, options=None):
        options = self.some_options() if options is None else options
        is_submitted = self.history.chance(0.05)
        self.history.say(f"{'submit' if is_submitted else 'verify'} {options}")
        if is_submitted:
            call(self.db, "wait", call(self.db, "submit", self.name, options=json.dumps(options)))
        else:
            call(self.db, "verify", self.name, options=json.dumps(options))
        run = self.last_run()
        if run.status != "complete" or self.db.value(
                "SELECT status = 'unavailable' FROM incql.plans WHERE run_id = %s", run.id):
            return

        column, mark = options.get("watermark_column"), options.get("watermark")
        late = {row.id for table in ("src", "tgt") for row in self.history.rows(table)
                if column and getattr(row, column) > mark}
        visible = {fault for fault in self.faults() if fault.id not in late}
        compares_rows = "sample" not in options and "coverage" not in options
        is_partial = not self.is_reloaded and options.keys() & {"recheck_failed", "incremental"}
        self.note_failures(run.id, visible, compares_rows)
        if compares_rows and not is_partial:
            self.found(visible)
        elif compares_rows and "incremental" in options and self.read_up_to and (
                self.read_up_to[0] == column):
            self.found({fault for fault in visible for row in fault.source + fault.target
                        if getattr(row, column) > self.read_up_to[1]})
        if not is_partial or "incremental" in options:
            self.read_up_to = (column, mark) if column and compares_rows else None
        self.is_reloaded = False

    def report(self):
        """An honest job, which sometimes reports what it read some time ago."""
        day = self.history.pick(*DAYS)
        scope = f"{self.name}/day={day}" if self.levels and self.history.chance(0.8) else self.name
        read = scope, self.under(scope, self.faults()), self.db.value("SELECT clock_timestamp()")
        if not read[1] and self.history.chance(0.6):
            read, self.old_read = self.old_read or read, read
        scope, faults, when = read
        assurance = self.history.pick("verified", "verified", "attested")
        outcome = "failed" if faults else "passed"
        self.history.say(f"a job says {scope} {outcome}, {assurance}, {when}")
        call(self.db, "observe", call(self.db, "start_run", self.name, "s", "t"), scope, "complete",
             outcome, assurance, "rows", event_time=when)
        self.found(faults)


class Constraint(Check):
    def __init__(self, history):
        self.levels = history.pick(["day"], [])
        super().__init__(history, history.db.value(
            "SELECT scope FROM incql.check_constraint('tgt', 'non_null', '{v}',"
            " partition_by => %s)",
            self.levels))

    def faults(self):
        return {Fault(row.id, row.day, (), (row,))
                for row in self.history.rows("tgt") if row.v is None}

    def run(self, options=None):
        if options is None:
            options = self.history.pick({}, {"sample": 0.5}, {"sample": 0.9}, {
                "partitions": [f"day={self.history.pick(*DAYS)}"]} if self.levels else {})
        self.history.say(f"check_constraint {options}")
        self.db.run("SELECT setseed(%s)", self.history.random.random())
        try:
            call(self.db, "check_constraint", "tgt", "non_null", ["v"], partition_by=self.levels,
                 **options)
        except psycopg2.Error as error:
            assert error.pgcode in REFUSED and "partitions" in options
            return
        self.note_failures(self.last_run().id, self.faults(), "sample" not in options)
        if not options:
            self.found(self.faults())


class History:
    def __init__(self, db, seed):
        self.db, self.seed, self.random, self.story = db, seed, random.Random(seed), []
        db.run(f"""CREATE SCHEMA h{seed}; SET search_path = h{seed};
                   SET client_min_messages = error;
                   CREATE TABLE src AS SELECT n AS id, n % 3 AS day, n AS seq, 0 AS v
                   FROM generate_series(1, 12) n""")
        self.create_target("src")
        self.comparison, self.constraint = Comparison(self), Constraint(self)

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, probability):
        return self.random.random() < probability

    def say(self, line):
        self.story.append(line)

    def describe(self, findings):
        return "\n".join([f"GATE_SEED={self.seed}, by {self.comparison.levels}", *self.story,
                          f"open over {findings}"])

    def rows(self, table):
        return [Row(*row) for row in self.db.run(f"SELECT * FROM {table} ORDER BY 1, 2, 3, 4")]

    def change(self, statement):
        self.say(statement)
        self.db.run(statement)

    def create_target(self, rows):
        name = f"part{len(self.story)}"
        self.db.run("CREATE TABLE tgt (LIKE src) PARTITION BY LIST (day);" + "".join(
            f"CREATE TABLE {name}_{day} PARTITION OF tgt FOR VALUES IN ({day});" for day in DAYS)
            + f"INSERT INTO tgt TABLE {rows}")
        self.partitions = [f"{name}_{day}" for day in DAYS]

    def some_key(self):
        faulty = sorted({fault.id for fault in self.comparison.faults()})
        return self.pick(*faulty) if faulty and self.chance(0.5) else self.random.randint(1, 12)

    def corrupt(self):
        self.change(self.pick(
            "UPDATE tgt SET v = coalesce(v, 0) + 1", "UPDATE tgt SET v = NULL", "DELETE FROM tgt",
            "UPDATE tgt SET v = 7, seq = 30", "UPDATE src SET seq = seq + 9",
            "UPDATE tgt SET day = (day + 1) % 3", "INSERT INTO tgt SELECT * FROM src"
        ) + f" WHERE id = {self.some_key()}")

    def write(self):
        row = 100 + len(self.story), self.pick(*DAYS), self.pick(8, 13, 18, 30), 0
        self.change(f"INSERT INTO src VALUES {row}"
                    + f"; INSERT INTO tgt VALUES {row}" * self.chance(0.7))

    def repair(self, everything=False):
        rows = "true" if everything or self.chance(0.3) else f"id = {self.some_key()}"
        self.change(f"DELETE FROM tgt WHERE {rows}; INSERT INTO tgt SELECT * FROM src WHERE {rows}")

    def truncate(self):
        day = self.pick(*DAYS)
        self.change(f"TRUNCATE {self.partitions[day]}; INSERT INTO tgt SELECT id, day, seq, "
                    f"v + (id = {self.some_key()})::int FROM src "
                    f"WHERE day = {day} AND {self.chance(0.8)}")
        self.comparison.is_reloaded = True

    def swap(self):
        self.say("swap the target")
        self.db.run("ALTER TABLE tgt RENAME TO old")
        self.create_target(self.pick("src", "old"))
        self.db.run("DROP TABLE old")
        self.comparison.is_reloaded = True
        if self.chance(0.6):
            self.corrupt()

    def step(self):
        comparison, constraint = self.comparison, self.constraint
        weights = {self.corrupt: 7, self.write: 2, self.repair: 5, self.truncate: 1,
                   self.swap: 0.5, comparison.run: 12, comparison.report: 2, comparison.waive: 3,
                   comparison.revoke: 1, constraint.run: 3, constraint.waive: 1,
                   constraint.revoke: 0.3}
        self.random.choices(list(weights), list(weights.values()))[0]()

    def end_well(self):
        self.repair(everything=True)
        for check in self.comparison, self.constraint:
            check.run({})
            assert check.opens("{verified}"), self.describe("nothing, and yet it is shut")
        self.db.run(f"DROP SCHEMA h{self.seed} CASCADE")


def play(db, steps, must_end_well=True):
    met = collections.Counter()
    for seed in itertools.count(int(os.environ.get("GATE_SEED", 0))):
        history = History(db, seed)
        for _ in range(history.random.randint(10, 40)):
            history.step()
            met["steps"] += 1
            history.comparison.hold_to_oracle(met)
            history.constraint.hold_to_oracle(met)
        if must_end_well:
            history.end_well()
        if met["steps"] >= steps:
            return met


def test_the_gate_never_opens_over_a_known_difference(db):
    met = play(db, int(os.environ.get("GATE_STEPS", 600)))
    assert met["known difference"] > 100 and met["open by a waiver"] > 5, met


def test_the_oracle_finds_the_wrong_passes_of_0_1_0(new_cluster):
    with new_cluster(bindir=release_bindir("0.1.0")).connect() as db:
        db.run("CREATE EXTENSION pg_incql_evidence")
        with pytest.raises(AssertionError, match="open over"):
            play(db, 3000, must_end_well=False)
