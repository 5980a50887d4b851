"""A publisher that lacks the extension, a subscriber that has it, and pgbench to keep them busy."""

import contextlib
import json
import subprocess

from support import Cluster, wait_until

PUBLISHER = ("wal_level = logical", "max_prepared_transactions = 10",
             "logical_decoding_work_mem = '64kB'", "wal_writer_delay = '20ms'")
SUBSCRIBER = ("shared_preload_libraries = 'pg_incql_evidence'", "max_prepared_transactions = 10",
              "wal_retrieve_retry_interval = '50ms'", "max_logical_replication_workers = 8",
              "max_worker_processes = 16")

# pgbench's own script runs on these. The history has no key.
TABLES = """
    CREATE TABLE pgbench_branches (bid integer PRIMARY KEY, bbalance integer);
    CREATE TABLE pgbench_tellers (tid integer PRIMARY KEY, bid integer, tbalance integer);
    CREATE TABLE pgbench_accounts (aid integer PRIMARY KEY, bid integer, abalance integer);
    CREATE TABLE pgbench_history (tid integer, bid integer, aid integer, delta integer,
                                  mtime timestamp);
    CREATE TABLE notes (name text PRIMARY KEY, body text)"""
ROWS = """
    INSERT INTO pgbench_branches VALUES (1, 0);
    INSERT INTO pgbench_tellers SELECT n, 1, 0 FROM generate_series(1, 10) n;
    INSERT INTO pgbench_accounts SELECT n, 1, 0 FROM generate_series(0, {accounts}) n;
    INSERT INTO notes SELECT 'note ' || n, '' FROM generate_series(1, 20) n"""

# Account 0 is never written. Notes come and go, and have a key that is no integer.
SCRIPT = r"""
    \set aid random(1, {accounts})
    \set tid random(1, 10)
    \set delta random(1, 5000)
    BEGIN;
    UPDATE pgbench_accounts SET abalance = abalance + :delta WHERE aid = :aid;
    UPDATE pgbench_tellers SET tbalance = tbalance + :delta WHERE tid = :tid;
    UPDATE pgbench_branches SET bbalance = bbalance + :delta WHERE bid = 1;
    INSERT INTO pgbench_history VALUES (:tid, 1, :aid, :delta, now());
    DELETE FROM notes WHERE name = 'note ' || :aid % 20;
    INSERT INTO notes VALUES ('note ' || :delta % 20, :delta)
        ON CONFLICT (name) DO UPDATE SET body = excluded.body;
    {ending}"""

COLD_FAULT = "UPDATE pgbench_accounts SET abalance = -1 WHERE aid = 0"
COLD_REPAIR = "UPDATE pgbench_accounts SET abalance = 0 WHERE aid = 0"

# The next replicated update would mend a fault that was planted only once.
HOT_FAULT = """
    CREATE FUNCTION spoil() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN NEW.bbalance := -NEW.bbalance; RETURN NEW; END';
    CREATE TRIGGER spoil BEFORE UPDATE ON pgbench_branches FOR EACH ROW EXECUTE FUNCTION spoil();
    ALTER TABLE pgbench_branches ENABLE ALWAYS TRIGGER spoil;
    UPDATE pgbench_branches SET bid = bid"""
HOT_REPAIR = "DROP FUNCTION spoil CASCADE"


class Pair:
    """The foreign server "aligning" has a role with REPLICATION, and "plain" one without."""

    def __init__(self, accounts=1000):
        self.accounts = accounts
        self.publisher, self.subscriber = Cluster(*PUBLISHER), Cluster(*SUBSCRIBER)

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            for cluster in self.publisher, self.subscriber:
                stack.callback(cluster.destroy)
                cluster.start()
            self.source = stack.enter_context(self.publisher.connect())
            self.db = stack.enter_context(self.subscriber.connect())
            self.set_up()
            self.stack = stack.pop_all()
        return self

    def __exit__(self, *exception):
        self.stack.close()

    def set_up(self):
        self.source.run(f"""{TABLES}; {ROWS.format(accounts=self.accounts)};
            CREATE ROLE aligning LOGIN REPLICATION IN ROLE pg_read_all_data;
            CREATE ROLE plain LOGIN IN ROLE pg_read_all_data""")
        self.db.run(f"{TABLES}; CREATE EXTENSION pg_incql_evidence; CREATE EXTENSION postgres_fdw")
        for name in "aligning", "plain":
            self.db.run(f"""CREATE SERVER {name} FOREIGN DATA WRAPPER postgres_fdw
                                OPTIONS (host '{self.publisher.directory}', dbname 'postgres');
                            CREATE USER MAPPING FOR PUBLIC SERVER {name}
                                OPTIONS (user '{name}', password_required 'false')""")
        self.subscribe("main", "pgbench_accounts, pgbench_branches, pgbench_tellers, notes",
                       "streaming = " + ("parallel" if self.version >= 16 else "on"))
        self.subscribe("second", "pgbench_history")

    @property
    def version(self):
        return self.db.connection.server_version // 10000

    def subscribe(self, name, tables, options="enabled", waits=True):
        self.source.run(f"CREATE PUBLICATION {name} FOR TABLE {tables}")
        self.db.run(f"""CREATE SUBSCRIPTION {name}
                        CONNECTION 'host={self.publisher.directory} user=postgres dbname=postgres'
                        PUBLICATION {name} WITH ({options})""")
        if waits:
            self.await_copies()

    def await_copies(self):
        def are_ready():
            self.source.run("SELECT pg_logical_emit_message(true, 'wake', '')")
            return not self.db.run("SELECT 1 FROM pg_subscription_rel WHERE srsubstate <> 'r'")
        wait_until(are_ready, "the initial copy")

    def catch_up(self):
        position = self.source.value("SELECT pg_logical_emit_message(true, 'wake', '')")
        wait_until(lambda: self.db.value(
            """SELECT every(coalesce(latest_end_lsn >= %s, false)) FROM pg_stat_subscription
               WHERE pid IS NULL OR received_lsn IS NOT NULL""", position), "the subscriber")

    @contextlib.contextmanager
    def load(self, rate=100, ending="COMMIT;"):
        script = self.publisher.directory / "load.sql"
        script.write_text(SCRIPT.format(accounts=self.accounts, ending=ending))
        count = "SELECT count(*) FROM pgbench_history"
        before = self.source.value(count)
        pgbench = subprocess.Popen(
            [self.publisher.bindir / "pgbench", "-n", "-c3", f"-R{rate}", "-T3600", "-f", script,
             "-h", self.publisher.directory, "-U", "postgres", "postgres"],
            stdout=subprocess.DEVNULL)
        try:
            wait_until(lambda: self.source.value(count) > before + 3, "pgbench")
            yield
            assert pgbench.poll() is None
        finally:
            pgbench.terminate()
            pgbench.wait()

    def statement(self, server="aligning", call="verify_database", **options):
        options = json.dumps({"live": True, "objects": False, **options})
        return f"SELECT * FROM incql.{call}('{server}', '{server}', options => '{options}')"

    def verify(self, server="aligning", db=None, **options):
        """Each table's row of the projection."""
        db = db or self.db
        del db.connection.notices[:]
        db.run(self.statement(server, **options))
        return self.members(server)

    def members(self, name):
        return {row.scope.split(".")[-1]: row
                for row in self.db.run("SELECT * FROM incql.project(%s) WHERE depth > 0", name)
                if ".public." in row.scope}


def not_passed(members):
    return {table: row.outcome for table, row in members.items() if row.outcome != "passed"}


def diagnostic(row, code):
    (found,) = (entry for entry in row.diagnostics if entry["code"] == code)
    return found
