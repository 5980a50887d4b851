"""Each way of getting the extension installs it, away from the checkout, and it then works."""

import os
import pathlib
import re
import subprocess

import pytest

from support import PROJECT, scratch_directory


def run(*command, cwd=PROJECT, **options):
    done = subprocess.run(command, cwd=cwd, text=True, capture_output=True, umask=0o022, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def make_artifact(target, work):
    run("make", target, env={**os.environ, "DIST_DIR": str(work / "dist")})
    (artifact,) = (work / "dist").iterdir()
    return artifact


def install_source(source, root):
    run("make", f"-j{os.cpu_count()}", cwd=source)
    run("make", "install", f"DESTDIR={root}", cwd=source)


def from_tarball(work, root):
    tarball = make_artifact("dist", work)
    run("tar", "xf", tarball, cwd=work)
    install_source(work / tarball.name.removesuffix(".tar.gz"), root)


def from_clone(work, root):
    run("git", "clone", PROJECT.as_uri(), work / "clone")
    install_source(work / "clone", root)


def from_package(work, root):
    if not os.environ["INCQL_BINDIR"].startswith("/usr/lib/postgresql/"):
        pytest.skip("this server is not from a Debian package")
    package = make_artifact("deb", work)
    depends = run("dpkg-deb", "--field", package, "Depends").strip()
    assert "postgresql-" in depends and "libssl" in depends
    run("dpkg-checkbuilddeps", "-I", "-d", depends, "/dev/null")

    # The copy has a package database of its own, which knows nothing of the machine's packages.
    for directory in "var/lib/dpkg/alternatives", "etc/alternatives", "usr/bin", "var/log":
        (root / directory).mkdir(parents=True, exist_ok=True)
    run("dpkg", f"--root={root}", f"--log={work}/dpkg.log", "--force-script-chrootless",
        "--force-depends,not-root,bad-path", "--install", package)
    assert os.readlink(root / "etc/alternatives/incql").endswith("/bin/incql")
    assert run("dpkg", f"--root={root}", "--verify") == ""


@pytest.mark.parametrize("install", [from_tarball, from_package, from_clone])
def test_the_first_example_runs(install, new_cluster):
    work = scratch_directory()
    root = work / "server"
    run("bash", "-ec", 'source scripts/server.sh; mirror_server "$0"', root)
    bindir = pathlib.Path(f"{root}{os.environ['INCQL_BINDIR']}")
    cluster = new_cluster(bindir=bindir)
    with cluster.connect() as db:
        assert not db.run("SELECT 1 FROM pg_available_extensions WHERE name = 'pg_incql_evidence'")

    install(work, root)

    # sql/readme.sql is the example with the tables that it needs.
    script = (PROJECT / "sql/readme.sql").read_text()
    example = re.search(r"```sql\n(.*?)```", (PROJECT / "README.md").read_text(), re.DOTALL)[1]
    assert set(re.findall(r"incql\.\w+", example)) <= set(re.findall(r"incql\.\w+", script))
    printed = subprocess.run(
        [bindir / "psql", "-Xaq", "-h", cluster.directory, "-U", "postgres"], input=script,
        text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=True).stdout
    assert printed == (PROJECT / "expected/readme.out").read_text()
    assert_exit_codes(cluster, work, [bindir / "incql", "compare"])


def assert_exit_codes(cluster, work, command):
    with cluster.connect() as admin:
        for name, value in ("old", 1), ("same", 1), ("other", 2):
            admin.run(f"CREATE DATABASE {name}")
            with cluster.connect(name) as db:
                db.run(f"CREATE TABLE t AS SELECT {value} AS v")
    for target, code in ("same", 0), ("other", 1), ("absent", 2):
        done = subprocess.run(
            [*command, "--store", work / "store", "--report", "page.html",
             *(f"host={cluster.directory} user=postgres dbname={name}"
               for name in ("old", target))],
            cwd=work, capture_output=True, text=True)
        assert done.returncode == code, done.stdout + done.stderr
    assert "Not accepted" in (work / "page.html").read_text()


def test_make_compare_does_all_the_set_up_in_a_fresh_clone(new_cluster):
    work = scratch_directory()
    run("git", "clone", PROJECT.as_uri(), work / "clone")
    cluster = new_cluster()
    with cluster.connect() as old:
        old.run("CREATE TABLE t AS SELECT 1 AS v")
    with cluster.connect("template1") as new:
        new.run("CREATE TABLE t AS SELECT 1 AS v")
    address = f"postgresql://postgres:unu$ed@/%s?host={cluster.directory}"
    printed = run("make", "compare", "SOURCE=" + address % "postgres",
                  "TARGET=" + address % "template1", f"REPORT={work}/page.html",
                  f"OPTIONS=--store {work}/store --name 'my copy'", cwd=work / "clone")
    assert "my copy.public.t" in printed and "Accepted" in (work / "page.html").read_text()
