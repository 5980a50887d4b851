"""Exports, bundles and reports take time in proportion to the evidence."""

import harness
from harness import best_times, figure, heading, ratio, scaled, seconds

FORMATS = ("openlineage", "prov", "dqv", "otlp", "edges_csv", "cypher", "bundle")


def report_partitions(db, name, count):
    db.run("SELECT incql.declare_assertion(%s, subjects => '{ops.t, dw.t}')", name)
    run = db.value("SELECT incql.start_run(%s, 'a', 'b')", name)
    db.run("""SELECT count(incql.observe(%s, %s || '/day=' || n, 'complete',
                           CASE n %% 100 WHEN 0 THEN 'failed' ELSE 'passed' END, 'verified'))
              FROM generate_series(1, %s) n""", run, name, count)
    db.run("SELECT incql.finish_run(%s, true); ANALYZE", run)


def compare(name, small, large):
    figure(f"{name}, the larger", large)
    ratio(f"{name}: 4 times the partitions, against the smaller", large / small, at_most=6)


def main():
    count = scaled(10_000)
    heading(f"Exports and reports of {count // 4:,} and of {count:,} partitions")
    with harness.server() as (_, db):
        report_partitions(db, "small", count // 4)
        report_partitions(db, "large", count)

        def sizes(call):
            return [lambda name=name: db.run(f"SELECT length({call})", name)
                    for name in ("small", "large")]

        for format in "html", "markdown", "junit":
            compare(f"report {format}", *best_times(*sizes(f"incql.report(%s, '{format}')")))
        for format in FORMATS:
            compare(f"export {format}",
                    *best_times(*sizes(f"incql.export('{format}', %s)"), rounds=2))
        bundles = [db.value("SELECT incql.export('bundle', %s)", n) for n in ("small", "large")]
        compare("import bundle", *(seconds(lambda: db.run("SELECT incql.import_artifact(%s)", text))
                                   for text in bundles))


if __name__ == "__main__":
    main()
