"""The cut-over in docs/live.md, run as it is written, while pgbench writes on the source."""

import re
import subprocess

from replicating import PUBLISHER, SUBSCRIBER
from support import PROJECT, wait_until

STEP = re.compile(r"```sql\n-- on the (source|target)\n(.*?)```\n(?:```text\n(.*?)```)?", re.S)
TABLES = """CREATE TABLE products (id integer PRIMARY KEY, stock integer);
            CREATE TABLE orders (id serial PRIMARY KEY, product integer REFERENCES products)"""
APPLICATION = """WITH sold AS (UPDATE products SET stock = stock - 1 WHERE id = 1 RETURNING id)
                 INSERT INTO orders (product) TABLE sold"""


def lines(output):
    return [line.rstrip() for line in output.splitlines()
            if line.strip() and not re.fullmatch(r"\(\d+ rows?\)", line)]


def test_the_manuals_cut_over(new_cluster):
    clusters = {"source": new_cluster(*PUBLISHER), "target": new_cluster(*SUBSCRIBER)}
    for cluster in clusters.values():
        with cluster.connect() as admin:
            admin.run("CREATE DATABASE shop")
    old = clusters["source"]
    steps = iter(STEP.findall((PROJECT / "docs/live.md").read_text()))

    def take_steps(count):
        for _ in range(count):
            side, script, shown = next(steps)
            done = subprocess.run(
                ["psql", "-Xq", "-v", "ON_ERROR_STOP=1", "-h", clusters[side].directory, "shop"],
                input=script.replace("old.example.com", str(old.directory)), text=True,
                capture_output=True)
            assert done.returncode == 0 and "WARNING" not in done.stderr, done.stderr
            assert not shown or lines(done.stdout) == lines(shown), done.stdout

    with old.connect("shop") as source, clusters["target"].connect("shop") as target:
        target.run(TABLES)
        source.run(f"{TABLES}; INSERT INTO products SELECT generate_series(1, 1000), 0")
        (old.directory / "application.sql").write_text(APPLICATION)
        application = subprocess.Popen(
            [old.bindir / "pgbench", "-n", "-R200", "-T600", "-h", old.directory,
             "-f", old.directory / "application.sql", "shop"], stdout=subprocess.DEVNULL)
        try:
            take_steps(2)
            wait_until(lambda: target.value(
                "SELECT every(srsubstate = 'r') FROM pg_subscription_rel"), "the initial copy")
            take_steps(1)
            assert application.poll() is None
        finally:
            application.terminate()
            application.wait()
        take_steps(2)
        assert next(steps, None) is None

        source.run("DELETE FROM orders WHERE id = 1")
        assert not target.value("SELECT incql.passes('cutover', unchanged => true)")
        assert target.value("SELECT nextval('orders_id_seq')") > source.value(
            "SELECT max(id) FROM orders")
