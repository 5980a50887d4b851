"""Fixtures, and the TAP output that prove reads."""

import itertools
import os

import pytest

from support import Cluster, Session

results = []
database_numbers = itertools.count()


@pytest.fixture
def new_database():
    """Makes databases with the extension on the shared server, and returns a session in each."""
    sessions = []

    def create(options="", extension=True, template="template0"):
        name = f"t_{os.getpid()}_{next(database_numbers)}"
        with Session() as admin:
            admin.run(f"CREATE DATABASE {name} TEMPLATE {template} {options}")
        sessions.append(Session(dbname=name))
        if extension:
            sessions[-1].run("CREATE EXTENSION pg_incql_evidence")
        return sessions[-1]

    yield create
    with Session() as admin:
        for session in sessions:
            session.close()
            admin.run(f"DROP DATABASE {session.dbname} WITH (FORCE)")


@pytest.fixture
def db(new_database):
    """A copy of a fresh store, which is five times as quick to make."""
    return new_database(extension=False, template="store_template")


@pytest.fixture
def new_cluster():
    """Starts servers of the test's own, for settings, crashes and replication."""
    clusters = []

    def start(*settings, **options):
        clusters.append(Cluster(*settings, **options))
        clusters[-1].start()
        return clusters[-1]

    yield start
    for cluster in clusters:
        cluster.destroy()


def pytest_configure(config):
    # Explaining a failed comparison reads this option of the terminal plugin, which is off.
    config.option.verbose = 0


def pytest_runtest_logreport(report):
    if report.when == "call" or not report.passed:
        results.append(report)


def pytest_collectreport(report):
    if not report.passed:
        results.append(report)


def pytest_unconfigure():
    for number, report in enumerate(results, 1):
        line = f"{'not ok' if report.failed else 'ok'} {number} - {report.nodeid}"
        print(f"{line} # SKIP {report.longrepr[2]}" if report.skipped else line)
        if report.skipped:
            print(f"# skipped: {report.nodeid}: {report.longrepr[2]}")
        if report.failed:
            for text in report.longreprtext.splitlines():
                print("# " + text)
    print(f"1..{len(results)}")
