#!/usr/bin/python3
"""Prints the public surface of the extension in the database that the PG* variables name.

usage: surface.py reference | promises
"""

import json
import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]
SECTIONS = {
    "Functions": ("function", "procedure", "aggregate"),
    "Views": ("view",),
    "Tables": ("table",),
    "Types": ("type",),
    "Settings": ("setting",),
}
INTRODUCTION = """# SQL reference

Every public object, with its `COMMENT`, the roles that it is granted to, and the page that explains
it. [Error codes](errors.md) have a page of their own. `make reference` writes this one.

Later releases may add arguments and columns at the end, so name the columns that you select."""


@dataclass
class PublicObject:
    kind: str
    name: str
    comment: str | None
    parts: list[str]  # arguments, or columns
    required: int | None
    result: str | None
    result_columns: list[str]
    roles: list[str]


def public_objects() -> list[PublicObject]:
    command = ["psql", "-XqAt", "-v", "ON_ERROR_STOP=1", "-f", str(PROJECT / "scripts/surface.sql")]
    found = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    found = found.replace("timestamp with time zone", "timestamptz")
    return [PublicObject(**fields) for fields in json.loads(found)]


def promises(objects: list[PublicObject]) -> Iterator[str]:
    """Lines that a later release must also print. It may add to the list after a colon."""
    for public in objects:
        head = f"{public.kind} {public.name}"
        if public.required is not None:
            head += f" needs {public.required} of"
        yield f"{head}: {', '.join(public.parts)}".rstrip()
        if public.result is not None:
            yield (f"result of {public.name} is {public.result}: "
                   f"{', '.join(public.result_columns)}").rstrip()
        yield from (f"grant of {public.name} to {role}:" for role in public.roles)
    for code in re.findall(r"^\| `(IQ\d+)`", (PROJECT / "docs/errors.md").read_text(), re.M):
        yield f"error {code}:"


def explaining_page(name: str) -> Path | None:
    """The page that has it in the first column of its reference, or else names it most often."""
    mention = re.escape(name) + r"\b"

    def claim(page: Path) -> tuple[bool, int]:
        text = page.read_text()
        reference = text.partition("\n## Reference\n")[2]
        return (re.search(rf"^\|[^|]*{mention}", reference, re.M) is not None,
                len(re.findall(mention, text)))

    pages = [page for page in sorted(PROJECT.glob("docs/*.md")) if page.name != "reference.md"]
    best = max(pages, key=claim)
    return best if claim(best)[1] > 0 else None


def entry(public: PublicObject) -> str:
    parts = ", ".join(public.parts)
    if public.required is None:
        shape = parts
    elif public.result_columns:
        rows = "TABLE " if str(public.result).startswith("SETOF") else ""
        shape = f"({parts}) → {rows}({', '.join(public.result_columns)})"
    else:
        shape = f"({parts}) → {public.result}" if public.result else f"({parts})"

    notes = [f"{public.kind.capitalize()}."] if public.kind in ("procedure", "aggregate") else []
    notes.append(public.comment or "")
    if "PUBLIC" in public.roles:
        notes.append("For anyone.")
    elif public.roles:
        notes.append("For " + ", ".join(f"`{role}`" for role in public.roles) + ".")
    if page := explaining_page(public.name):
        notes.append(f"See [{page.stem}]({page.name}).")
    return f"- **`{public.name}`** {' '.join(notes)}" + (f"\\\n  `{shape}`" if shape else "")


def reference(objects: list[PublicObject]) -> Iterator[str]:
    yield INTRODUCTION
    for title, kinds in SECTIONS.items():
        yield f"\n## {title}\n"
        yield from (entry(public) for public in objects if public.kind in kinds)


def main() -> None:
    commands = {"reference": reference, "promises": promises}
    if len(sys.argv) != 2 or sys.argv[1] not in commands:
        sys.exit(__doc__)
    print("\n".join(commands[sys.argv[1]](public_objects())))


if __name__ == "__main__":
    main()
