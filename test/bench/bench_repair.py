"""The memory that a report, differences() and a repair take, and how a repair's time grows."""

import harness
from harness import best_times, figure, heading, peak_private_megabytes, ratio, scaled


def peak(cluster, sql):
    """In a new session, since an old one keeps memory that it has once had."""
    results = []
    with cluster.connect() as db:
        megabytes = peak_private_megabytes(db, lambda: results.append(db.value(sql)))
    assert results[0] > 0, sql
    return megabytes


def reports(cluster, db):
    count = scaled(50_000)
    heading(f"A report of {count:,} partitions, of which one in a hundred has failed")
    db.run("""CREATE TABLE days AS SELECT n AS id, n AS day, 0 AS seen
                  FROM generate_series(1, %s) n;
              CREATE TABLE copy AS SELECT * FROM days WHERE id %% 100 <> 0;
              SELECT incql.verify('days', 'days', 'copy', '{id}', '{day}',
                                  '{"ignore_columns": ["seen"]}');
              ANALYZE""", count)
    for state in "reduced as it is read", "stored":
        for format in "html", "markdown", "junit":
            megabytes = peak(cluster, f"SELECT length(incql.report('days', '{format}'))")
            figure(f"{format}, with the state {state}", megabytes, "MB")
            ratio("  against 100 MB", megabytes / 100, at_most=1)
        db.run("SELECT incql.refresh()")


def reports_after_many_runs(db):
    runs = scaled(1000)
    heading(f"A report of 100 partitions, after one run and after {runs:,}")
    db.run("CREATE TABLE few AS SELECT n AS id FROM generate_series(1, 100) n;"
           "CREATE TABLE few_copy AS TABLE few")
    for name, count in ("young", 1), ("old", runs):
        for _ in range(count):
            db.run("SELECT incql.verify(%s, 'few', 'few_copy', '{id}', '{id}')", name)
    db.run("SELECT incql.refresh(); ANALYZE")
    young, old = best_times(*(lambda name=name: db.run("SELECT length(incql.report(%s))", name)
                              for name in ("young", "old")))
    figure("after one run", young)
    ratio("after many, against one", old / young, at_most=2)


def long_value(cluster, db):
    megabytes = scaled(70)
    heading(f"One changed row that also has an unchanged value of {megabytes} MB")
    db.run("""CREATE TABLE wide AS SELECT 1 AS id, 1 AS n, string_agg(md5(i::text), '') AS body
                  FROM generate_series(1, %s * 1024 * 1024 / 32) i;
              CREATE TABLE wide_copy AS SELECT id, 2 AS n, body FROM wide;
              SELECT incql.verify('wide', 'wide', 'wide_copy', '{id}')""", megabytes)
    ratio("differences(): memory, against the value's size",
          peak(cluster, "SELECT count(*) FROM incql.differences('wide')") / megabytes, at_most=4)
    ratio("repair_sql(): the same",
          peak(cluster, "SELECT count(*) FROM incql.repair_sql('wide')") / megabytes)
    ratio("diff(), which returns the value twice: the same",
          peak(cluster, "SELECT count(*) FROM incql.diff('wide', 'wide_copy', '{id}')") / megabytes)


def repairs(cluster, db):
    count = scaled(200_000)
    heading(f"Repairs of {count // 4:,} and of {count:,} missing rows, each referring to the next")
    for name, rows in ("short", count // 4), ("long", count):
        db.run(f"""CREATE TABLE {name} AS SELECT n AS id, nullif(n + 1, {rows + 1}) AS next,
                       md5(n::text) AS body FROM generate_series(1, {rows}) n;
                   CREATE TABLE {name}_copy (id int PRIMARY KEY, next int REFERENCES {name}_copy,
                                             body text UNIQUE);
                   SELECT incql.verify('{name}', '{name}', '{name}_copy', '{{id}}')""")
    times = best_times(*(lambda name=name: db.run("SELECT count(*) FROM incql.repair_sql(%s)", name)
                         for name in ("short", "long")))
    figure("writing the larger", times[1])
    ratio("4 times the rows, against the smaller", times[1] / times[0], at_most=6)
    figure("memory for the larger", peak(cluster, "SELECT count(*) FROM incql.repair_sql('long')"),
           "MB")


def main():
    with harness.server() as (cluster, db):
        reports(cluster, db)
        reports_after_many_runs(db)
        long_value(cluster, db)
        repairs(cluster, db)


if __name__ == "__main__":
    main()
