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
    (root / "var/lib/dpkg").mkdir(parents=True)
    run("dpkg", f"--root={root}", f"--log={work}/dpkg.log", "--force-depends,not-root,bad-path",
        "--install", package)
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
