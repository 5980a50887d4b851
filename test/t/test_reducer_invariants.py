"""The rule's three invariants on random histories, in terms of the stored rows alone."""

from histories import History, call, seeds

EVERY_LABEL = "{attested,proven,sampled,unknown,verified,waived}"


def opens(history, accept=EVERY_LABEL):
    return call(history.db, "passes", history.name, accept)


def is_under(scope, top):
    return (scope + "/").startswith(top + "/")


def declares(o):
    return o.check_name == "population" or o.expected_children is not None


def is_behind(o, failure):
    return any(mine is not None and theirs is not None and mine < theirs for mine, theirs in (
        (o.watermark, failure.watermark), (o.stream_position, failure.stream_position)))


def is_settled(failure, observations):
    """Whether the failure was replaced, waived or rechecked, by the widest fair reading."""
    out = {o.supersedes for o in observations}
    if failure.id in out:
        return True
    live = [o for o in observations if o.id not in out and o.finality != "revoked"]
    same = {o.id for o in observations if o.id == failure.id or (
        o.fingerprint and (o.scope, o.check_name, o.fingerprint)
        == (failure.scope, failure.check_name, failure.fingerprint))}
    if any(w.scope == failure.scope and (same & set(w.waived_observations)
                                         or failure.check_name in w.waived_checks)
           for w in live if w.assurance == "waived"):
        return True

    later = [o for o in live if o.run_id >= failure.run_id and o.id != failure.id]
    if any(o.profile != failure.profile and o.origin != "approval" for o in later):
        return True
    verdicts = [o for o in later if o.assurance == "verified" and o.lifecycle == "complete"
                and o.outcome in ("passed", "failed", "mixed") and not is_behind(o, failure)]
    for o in verdicts:
        if (o.scope, o.check_name) == (failure.scope, failure.check_name):
            if (o.run_id > failure.run_id or o.event_time >= failure.event_time
                    or o.watermark or o.stream_position):
                return True
        elif o.run_id > failure.run_id:
            own = [other for other in later if other.run_id == o.run_id]
            has_shrunk = not any(is_under(other.scope, failure.scope) for other in own)
            has_split = is_under(o.scope, failure.scope) and o.check_name == failure.check_name
            if (has_shrunk or has_split) and any(
                    d.expected_children is not None and is_under(failure.scope, d.scope)
                    for d in own):
                return True
    return False


def test_the_gate_never_opens_over_a_checked_failure(db):
    examined = 0
    for seed in seeds(250):
        history = History(db, seed)
        for _ in history.steps():
            if opens(history):
                observations = history.observations()
                for o in observations:
                    if o.assurance == "verified" and o.outcome in ("failed", "mixed"):
                        examined += 1
                        assert is_settled(o, observations), f"{o.id} in {history.describe()}"
    assert examined > 100


def clean_full_run(history, profile):
    """Every check on every leaf of some tree, with no watermark or one after the history."""
    now = history.db.value("SELECT clock_timestamp()")
    marks = {"watermark": now} if history.chance(0.5) else {}
    run = call(history.db, "start_run", history.name, "s9", "t", profile, **marks)
    tree = history.some_tree()
    history.observe(run, history.name, "population", "running", "undetermined", "unknown")
    for scope in tree:
        for check in history.checks:
            if not history.children(scope, tree):
                history.observe(run, scope, check, "complete", "passed", "verified",
                                fingerprint=history.pick(None, "f1"))
    call(history.db, "finish_run", run, True)
    return tree


def test_a_clean_full_run_opens_the_gate_and_an_unfinished_one_closes_it(db):
    for seed in seeds(250):
        history = History(db, seed).grow()
        tree = clean_full_run(history, history.profiles[0])
        assert opens(history, "{verified}"), history.describe()

        # Neither a late word from an earlier run nor a new run that says nothing opens it again.
        run = call(db, "start_run", history.name, "s9", "t", history.pick(*history.profiles))
        lifecycle, outcome = history.pick(("pending", "undetermined"), ("running", "undetermined"),
                                          ("blocked", "errored"), ("complete", "errored"))
        count = len(history.children(history.name, tree))
        history.observe(run, history.name, "population", lifecycle, outcome, "unknown",
                        expected_children=history.pick(None, count))
        assert not opens(history), history.describe()
        for earlier in history.open_runs:
            for scope in tree:
                history.observe(earlier, scope, history.checks[0], "complete", "passed", "verified")
        call(db, "start_run", history.name, "s9", "t", history.profiles[0])
        assert not opens(history), history.describe()
