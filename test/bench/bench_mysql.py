"""verify_database() of a MariaDB table, against the client's streaming dump of the same rows."""

import subprocess

from harness import best_times, figure, heading, peak_private_megabytes, ratio, scaled, server
from mysql_support import Mysql

ROWS = scaled(2_000_000)
# From a million rows a table is split into buckets, and those without a changed row pass.
DIFFERING = "mixed" if ROWS >= 1_000_000 else "failed"
CHANGED = 100


def load(mysql, db, name, rows):
    mysql.create(name, f"""
        CREATE TABLE orders (id bigint PRIMARY KEY, customer int, day date, at datetime(6),
                             amount decimal(12, 2), weight double, status varchar(10),
                             note varchar(80));
        INSERT INTO orders
        SELECT seq, seq % 50000, '2024-01-01' + INTERVAL seq % 700 DAY,
               '2024-01-01' + INTERVAL seq SECOND, seq % 100000 / 100, seq / 8e0,
               elt(seq % 3 + 1, 'open', 'paid', 'shipped'), md5(seq) FROM seq_1_to_{rows}""")
    db.run(f"""
        CREATE SCHEMA {name};
        CREATE TABLE {name}.orders AS
        SELECT n::bigint AS id, n % 50000 AS customer, date '2024-01-01' + n % 700 AS day,
               timestamp '2024-01-01' + n * interval '1s' AS at,
               (n % 100000 / 100.0)::numeric(12, 2) AS amount, n / 8::float8 AS weight,
               (ARRAY['open', 'paid', 'shipped'])[n % 3 + 1] AS status, md5(n::text) AS note
        FROM generate_series(1, {rows}) n;
        ALTER TABLE {name}.orders ADD PRIMARY KEY (id);
        CREATE SERVER {name} FOREIGN DATA WRAPPER incql_mysql
            OPTIONS (port '{mysql.port}', dbname '{name}');
        CREATE USER MAPPING FOR CURRENT_USER SERVER {name}
            OPTIONS (user 'checker', password 'secret')""")
    db.run(f"VACUUM ANALYZE {name}.orders")


def check(db, name, expected):
    outcome = db.value("SELECT outcome FROM incql.verify_database(%s, %s, options => %s)",
                       name, name, f'{{"include": ["{name}.*"]}}')
    assert outcome == expected, outcome


def main():
    mysql = Mysql("--innodb-buffer-pool-size=1G", "--innodb-log-file-size=512M")
    dump = ["mariadb", "--no-defaults", "-h127.0.0.1", f"-P{mysql.port}", "-uchecker", "-psecret",
            "--quick", "--batch", "-e", "SELECT * FROM shop.orders"]
    try:
        with server() as (_, db):
            load(mysql, db, "shop", ROWS)
            load(mysql, db, "tenth", ROWS // 10)
            for outcome, title in ("passed", "equal"), (DIFFERING, f"{CHANGED} changed"):
                heading(f"MariaDB, {ROWS} rows, {title}")
                dumped, verified = best_times(
                    lambda: subprocess.run(dump, stdout=subprocess.DEVNULL, check=True),
                    lambda: check(db, "shop", outcome))
                figure("mariadb --quick --batch, to /dev/null", dumped)
                figure("verify_database(), both sides", verified)
                ratio("against the dump", verified / dumped, at_most=2)
                db.run(f"UPDATE shop.orders SET amount = -1 WHERE id % {ROWS // CHANGED} = 0")

            heading("The backend's peak memory")
            peaks = []
            for name, outcome in ("tenth", "passed"), ("shop", DIFFERING):
                with db.another() as fresh:
                    peaks.append(peak_private_megabytes(fresh, lambda: check(fresh, name, outcome)))
            figure("a tenth of the rows", peaks[0], "MB")
            figure("all rows", peaks[1], "MB")
            ratio("growth", peaks[1] / peaks[0], at_most=1.5)
    finally:
        mysql.destroy()


if __name__ == "__main__":
    main()
