"""docs/projection.md in plain Python: every pair is compared, and nothing is made fast."""

import collections

CHECKED = ("verified", "proven")
ANY_CHECK = "*"


def parent(scope):
    return scope.rpartition("/")[0]


def within(scope, top):
    return scope == top or scope.startswith(top + "/")


def is_checked_failure(o):
    return o.assurance in CHECKED and o.outcome in ("failed", "mixed")


def is_verdict(o):
    return (o.assurance != "unknown" and o.lifecycle == "complete"
            and o.outcome in ("passed", "failed", "mixed"))


def is_checked_verdict(o):
    return o.assurance in CHECKED and is_verdict(o)


def must_be_lifted(o):
    return is_checked_failure(o) or (is_verdict(o) and o.outcome != "passed"
                                     and not is_declaration(o))


def is_declaration(o):
    return o.check_name == "population" or o.expected_children is not None


def has_passed(o):
    return o.lifecycle == "complete" and o.outcome == "passed"


def context(o):
    return o.source_snapshot, o.target_snapshot, o.watermark, o.stream_position


def has_earlier_mark(o, other):
    pairs = (o.watermark, other.watermark), (o.stream_position, other.stream_position)
    return any(None not in pair and pair[0] < pair[1] for pair in pairs)


def was_read_before(o, failure):
    return o.event_time < min(failure.recorded_at, failure.event_time)


def may_stop_short(o, failure):
    return (o.watermark is not None and failure.watermark is None
            and o.watermark < failure.recorded_at
            or o.stream_position is not None and failure.stream_position is None)


def reread(o, failure):
    """For a job's verdict, repeats aside. The engine's name what they lift."""
    if has_earlier_mark(o, failure) or o.assurance == "sampled" != failure.assurance:
        return False
    return o.run_id == failure.run_id or not (was_read_before(o, failure)
                                              or may_stop_short(o, failure))


def repeats(o, failure):
    return (o.fingerprint and (o.fingerprint, o.outcome) == (failure.fingerprint, failure.outcome)
            and o.recorded_at >= failure.recorded_at)


def combine(outcomes, is_complete):
    found = set(outcomes) - {"undetermined"}
    if len(found) != 1:
        return "mixed" if found else "undetermined"
    if found == {"passed"} and (not is_complete or "undetermined" in outcomes):
        return "undetermined"
    return found.pop()


def with_ancestors(scopes):
    return {scope[:end] for scope in scopes
            for end, letter in enumerate(scope + "/") if letter == "/"}


class Model:
    """Rules 1 to 3, over rows of incql.run_history and incql.observations."""

    def __init__(self, root, required, runs, observations, as_of):
        self.root, self.required, self.as_of = root, set(required), as_of
        sought = [run for run in runs if run.origin != "approval" and run.started_at <= as_of]
        self.other_profiles_run = max(
            (run.id for run in sought if run.profile != sought[-1].profile), default=0)
        recorded = [o for o in observations if o.recorded_at <= as_of]
        self.by_id = {o.id: o for o in recorded}
        self.correction = {o.supersedes: o for o in reversed(recorded) if o.supersedes}
        read = [o for o in recorded if o.finality != "revoked" and o.profile == sought[-1].profile]
        self.waivers = [o for o in read if o.assurance == "waived" and self.is_live(o)]
        self.evidence = [o for o in read if o.assurance != "waived"]
        self.rank = {o.id: (o.run_id, self.mark(o, "watermark"), self.mark(o, "stream_position"),
                            o.finality == "final", o.event_time, o.id) for o in self.evidence}
        self.current = [o for o in self.evidence if not self.is_cleared(o)]
        self.fates = {o.id: self.fate(o) for o in self.evidence}

        self.state = {}
        seen = self.current + [o for o in self.evidence if self.fates[o.id] != "gone"]
        for name in sorted(with_ancestors([root] + [o.scope for o in seen]), key=len, reverse=True):
            children = [scope for scope in self.state.values() if parent(scope.name) == name]
            self.state[name] = Scope(self, name, children)

    def is_live(self, o):
        return o.id not in self.correction

    def mark(self, o, name):
        if getattr(o, name) is not None:
            return (getattr(o, name),)
        return max(((getattr(other, name),) for other in self.evidence
                    if (other.run_id, other.scope) == (o.run_id, o.scope)
                    and (other.event_time, other.id) <= (o.event_time, o.id)
                    and getattr(other, name) is not None), default=())

    def newest(self, observations):
        return max(observations, key=lambda o: self.rank[o.id], default=None)

    def displaces(self, new, old):
        a, b = self.rank[new.id], self.rank[old.id]
        if (new.scope, new.check_name) != (old.scope, old.check_name) or a <= b:
            return False
        if not self.is_live(new) and self.correction[new.id].id <= old.id:
            return False
        if is_declaration(new) and not is_checked_failure(new) and not is_declaration(old):
            return False
        outweighs = new.assurance in CHECKED or not is_checked_failure(old) and (
            old.assurance in (new.assurance, "unknown") or context(new) != context(old))
        if not must_be_lifted(old):
            return outweighs
        return (outweighs and is_verdict(new) and a[:3] + a[4:] > b[:3] + b[4:]
                and (reread(new, old) or repeats(new, old) and not has_earlier_mark(new, old)))

    def later_declarations(self, o):
        return [d for d in self.evidence
                if is_declaration(d) and d.run_id > o.run_id and within(o.scope, d.scope)]

    def is_cleared(self, o):
        return o.run_id < self.other_profiles_run or bool(self.later_declarations(o))

    def results(self, run, scope):
        """The run's newest result of each check."""
        own = [o for o in self.evidence if (o.run_id, o.scope) == (run, scope)
               and self.is_live(o) and not is_declaration(o)]
        return [self.newest(o for o in own if o.check_name == check)
                for check in {o.check_name for o in own}]

    def is_whole(self, run, scope, scopes, counts):
        """Whether the run is complete by itself here and below, with results that count."""
        children = [child for child in scopes if parent(child) == scope]
        declarations = [o for o in self.evidence if (o.run_id, o.scope) == (run, scope)
                        and self.is_live(o) and is_declaration(o)]
        counted = self.newest(o for o in declarations if o.expected_children is not None)
        if (children or declarations) and (
                not counted or counted.expected_children > len(children)
                or self.newest(declarations).outcome == "errored"):
            return False
        if children:
            return all(self.is_whole(run, child, scopes, counts) for child in children)
        results = self.results(run, scope)
        return (results and all(map(counts, results))
                and self.required <= {o.check_name for o in results})

    def outgrows(self, declaration, failure):
        run, top = declaration.run_id, declaration.scope
        scopes = with_ancestors(o.scope for o in self.evidence if o.run_id == run)
        leaves = scopes - set(map(parent, scopes))
        is_checked = failure.assurance in CHECKED
        counts = is_checked_verdict if is_checked else is_verdict
        return (self.is_live(declaration) and self.is_whole(run, top, scopes, counts)
                and all(reread(o, failure) for scope in scopes
                        if within(scope, top) for o in self.results(run, scope))
                and (not is_checked or failure.scope not in leaves and all(
                    failure.check_name in [o.check_name for o in self.results(run, leaf)]
                    for leaf in leaves if within(leaf, failure.scope))))

    def fate(self, o):
        if not self.is_live(o):
            return "gone"
        displacers = [new for new in self.evidence if self.displaces(new, o)]
        if not must_be_lifted(o):
            return "gone" if displacers or is_declaration(o) or self.is_cleared(o) else "stands"
        if (any(map(self.is_live, displacers))
                or any(self.outgrows(d, o) for d in self.later_declarations(o))):
            return "gone"
        if any(self.correction[new.id].finality == "revoked" for new in displacers):
            return "recheck_revoked"
        return "stands"

    def passes(self, accept, not_before=None):
        return (self.state[self.root].lifecycle == "complete"
                and all(scope.passes(accept, not_before) for scope in self.state.values()))


class Scope:
    """Rules 4 to 8, and the gate."""

    def __init__(self, model, name, children):
        self.name, self.children = name, children
        here = [o for o in model.evidence if o.scope == name]
        self.current = [o for o in model.current if o.scope == name]
        self.has_news = bool(self.current) or any(child.has_news for child in children)
        declarations = [o for o in self.current if is_declaration(o) and model.is_live(o)]
        self.declaration = model.newest(declarations)
        counted = model.newest(o for o in declarations if o.expected_children is not None)
        self.expected = counted and counted.expected_children
        self.is_leaf = not children and not self.expected
        errored = [o for o in [self.declaration] if o and o.outcome == "errored"]
        self.has_stalled = errored or (self.declaration and self.declaration.lifecycle == "blocked")

        stands = [o for o in here if model.fates[o.id] == "stands"]
        results = [o for o in stands
                   if self.is_leaf or o.lifecycle == "complete" or is_checked_failure(o)]
        self.standing = results + errored
        known = {o.check_name for o in self.standing if o.assurance != "unknown"}
        self.speaking = [o for o in self.standing
                         if o.assurance != "unknown" or o in errored or o.check_name not in known]
        self.absent = {o.check_name for o in here if model.fates[o.id] == "recheck_revoked"}
        self.codes = {"recheck_revoked"} if self.absent else set()
        if self.is_leaf:
            self.absent |= model.required - {o.check_name for o in results}
            if not self.standing and not self.absent:
                self.absent = {ANY_CHECK}

        self.choose_waiver(model)
        if self.waiver:
            self.labels, self.own_outcomes = ["waived"], [self.waiver.outcome]
        else:
            self.labels = sorted({o.assurance for o in self.speaking
                                  if o not in errored or not results})
            self.own_outcomes = [o.outcome for o in self.speaking]
            if self.speaking != self.standing:
                self.codes.add("newer_unknown")
        self.lacks_check = bool(self.absent) and not self.waiver
        self.ids = sorted({o.id for o in stands + [self.declaration, counted, self.waiver] if o})
        if self.is_leaf:
            self.reduce_leaf()
        else:
            self.roll_up()

    def choose_waiver(self, model):
        self.waiver, codes = None, set()
        open_to_waiver = [o for o in self.standing if not (is_checked_verdict(o) and has_passed(o))]
        for waiver in (w for w in model.waivers if w.scope == self.name):
            kinds = {(o.check_name, o.outcome, o.fingerprint or o.id)
                     for o in map(model.by_id.get, waiver.waived_observations)}
            named = [o for o in open_to_waiver
                     if (o.check_name, o.outcome, o.fingerprint or o.id) in kinds]
            left = [o for o in open_to_waiver if o not in named and not has_passed(o)]
            fits = (named or self.absent) and not left and self.absent <= set(waiver.waived_checks)
            if waiver.expires_at and waiver.expires_at <= model.as_of:
                codes |= {"waiver_expired"} if fits else set()
            elif fits:
                self.waiver = waiver
            elif any(o.outcome not in ("passed", "undetermined") for o in left):
                codes.add("waiver_lapsed")
        if not self.waiver:
            self.codes |= codes

    def reduce_leaf(self):
        self.leaves, self.parents, self.unseen = [self], [], 0
        lifecycles = {o.lifecycle for o in self.standing}
        if self.absent:
            lifecycles.add("blocked" if self.has_stalled else "pending")
        if self.declaration and self.declaration.lifecycle != "complete" and (
                self.expected is None or all(map(is_declaration, self.current))):
            self.lifecycle = "blocked" if self.has_stalled else self.declaration.lifecycle
        elif not parent(self.name) and not self.current:
            self.lifecycle = "pending"
        elif self.waiver:
            self.lifecycle = "complete"
        elif len(lifecycles) == 1:
            (self.lifecycle,) = lifecycles
        else:
            self.lifecycle = "blocked" if "blocked" in lifecycles else "running"
        self.outcome = None
        if self.labels:
            self.outcome = combine(self.own_outcomes, self.lifecycle == "complete")
            self.codes |= {"check_missing"} if self.lacks_check else set()

    def roll_up(self):
        self.leaves = [leaf for child in self.children for leaf in child.leaves]
        self.parents = [self] + [scope for child in self.children for scope in child.parents]
        self.unseen = (max((self.expected or 0) - len(self.children), 0)
                       + sum(child.unseen for child in self.children))
        reported = sum(child.has_news for child in self.children)
        self.is_unfinished = self.expected is None or reported < self.expected or self.lacks_check
        if self.expected is None:
            self.codes.add("population_undeclared")
        elif reported > self.expected:
            self.codes.add("population_grew")

        lifecycles = {leaf.lifecycle for leaf in self.leaves}
        unfinished = [p for p in self.parents if p.is_unfinished]
        if lifecycles == {"complete"} and not unfinished:
            self.lifecycle = "complete"
        elif "blocked" in lifecycles or any(p.has_stalled for p in unfinished):
            self.lifecycle = "blocked"
        elif (lifecycles or {p.declaration.lifecycle for p in self.parents
                             if p.declaration}) == {"pending"}:
            self.lifecycle = "pending"
        else:
            self.lifecycle = "running"
        self.outcome = combine([leaf.outcome for leaf in self.leaves if leaf.outcome]
                               + [outcome for p in self.parents for outcome in p.own_outcomes],
                               self.lifecycle == "complete")

    def row(self):
        counts = collections.Counter("+".join(leaf.labels) for leaf in self.leaves if leaf.labels)
        leaves = len(self.leaves) + self.unseen
        missing = leaves - sum(counts.values())
        summary = sorted(counts.items()) + [("missing", missing)] * (missing > 0)
        if not counts and not any(p.own_outcomes for p in self.parents):
            evidence = "missing"
        elif missing or any(scope.lacks_check for scope in self.leaves + self.parents):
            evidence = "partial"
        else:
            evidence = "present"
        return {
            "lifecycle": self.lifecycle, "outcome": self.outcome, "evidence": evidence,
            "assurance_summary": ", ".join(f"{label}:{n}/{leaves}" for label, n in summary),
            "assurance": next((label for label, n in counts.items()
                               if n == leaves and "+" not in label), None),
            "own_assurance": self.labels[0] if len(self.labels) == 1 else None,
            "is_leaf": self.is_leaf, "leaves": leaves, "missing_leaves": missing,
            "combined_leaves": sum(n for label, n in counts.items() if "+" in label),
            **{f"{label}_leaves": counts[label]
               for label in ("attested", "sampled", "unknown", "verified", "waived")},
            **{f"{outcome}_leaves": sum(leaf.outcome == outcome for leaf in self.leaves)
               for outcome in ("passed", "failed", "mixed", "errored", "undetermined")},
            "observation_ids": self.ids, "codes": self.codes,
        }

    def passes(self, accept, not_before):
        def is_fresh(o):
            return not_before is None or min(o.event_time, o.recorded_at) >= not_before

        if (self.waiver and "waived" in accept
                and all(map(is_fresh, self.standing or [self.waiver]))):
            return True
        return not self.absent and all(
            has_passed(o) and any(other.check_name == o.check_name and other.assurance in accept
                                  and is_fresh(other) for other in self.speaking)
            for o in self.speaking)
