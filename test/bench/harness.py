"""Timing and reporting for the benchmarks. Every figure is a ratio within one run."""

import contextlib
import os
import threading
import time

from support import Cluster

SETTINGS = ("shared_buffers = '4GB'", "max_wal_size = '16GB'", "jit = off")


def scaled(size):
    """BENCH_SCALE=0.1 gives a quick look. Published figures use 1."""
    return max(1, int(size * float(os.environ.get("BENCH_SCALE", "1"))))


@contextlib.contextmanager
def server(*settings):
    """Yields a cluster of its own, and a session with the extension."""
    cluster = Cluster(*SETTINGS, *settings)
    try:
        cluster.start()
        with cluster.connect() as db:
            db.run("CREATE EXTENSION pg_incql_evidence")
            yield cluster, db
    finally:
        cluster.destroy()


def seconds(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def best_times(*actions, rounds=3):
    """The best time of each action. They take turns, so that noise falls on all alike."""
    times = [[seconds(action) for action in actions] for _ in range(rounds)]
    return [min(column) for column in zip(*times)]


def peak_private_megabytes(db, action):
    """The most anonymous memory that the session's backend holds during the action."""
    status = f"/proc/{db.value('SELECT pg_backend_pid()')}/status"
    thread = threading.Thread(target=action)
    peak = 0
    thread.start()
    while thread.is_alive():
        with open(status) as file:
            peak = max(peak, *(int(line.split()[1]) for line in file if "RssAnon" in line))
        time.sleep(0.002)
    return peak / 1024


def heading(text):
    print(f"\n{text}", flush=True)


def figure(name, value, unit="s"):
    print(f"  {name:<66} {value:10.3f} {unit}", flush=True)


def ratio(name, value, at_least=None, at_most=None):
    verdict = ""
    if at_least is not None:
        verdict = f"target >= {at_least}: {'met' if value >= at_least else 'MISSED'}"
    if at_most is not None:
        verdict = f"target <= {at_most}: {'met' if value <= at_most else 'MISSED'}"
    print(f"  {name:<66} {value:10.2f} x   {verdict}".rstrip(), flush=True)
