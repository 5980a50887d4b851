"""The statements of docs/dbt.md, run by psql beside a project's files."""

import json
import os
import re
import subprocess

import dbt_project as project

from support import PROJECT


def test_the_recipe_prints_what_the_manual_shows(db, tmp_path):
    db.run(project.SOURCES)
    project.build(db, 0)
    (tmp_path / "target").mkdir()
    for name, document in {
        "manifest": project.manifest("prod", 0),
        "run_results": project.results(0, {project.NOT_NULL: "fail"}),
        "sources": {"metadata": project.metadata("sources/v3", 0, "freshness"),
                    "results": [{"unique_id": "source.shop.raw.orders", "status": "pass"}]},
    }.items():
        (tmp_path / f"target/{name}.json").write_text(json.dumps(document))

    page = (PROJECT / "docs/dbt.md").read_text()
    statements = "".join(re.findall(r"```sql\n(.*?)```", page, re.S))
    printed = subprocess.run(["psql", "-XAt", db.dbname], input=statements, cwd=tmp_path,
                             env={**os.environ, "LC_ALL": "C"}, text=True, check=True,
                             stdout=subprocess.PIPE, stderr=subprocess.STDOUT).stdout
    for shown in "\n".join(re.findall(r"```text\n(.*?)```", page, re.S)).split("\n\n"):
        assert shown in printed
    assert printed.count("ERROR") == 1 and printed.count("|imported|[]") == 3
    assert db.value("SELECT incql.passes('dbt:shop', '{attested,waived}')")
