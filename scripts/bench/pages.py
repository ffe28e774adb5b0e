"""Keeps the latest measurement of each work on each kind of machine, and writes the docs from them.

`python scripts/bench/pages.py` rewrites the docs without measuring anything.
"""

import re
from pathlib import Path

from pydantic import TypeAdapter

import tables
from tables import Measurement, Measurements
from works import WORKS

ROOT = Path(__file__).resolve().parents[2]
PAGE, README = ROOT / "docs" / "performance.md", ROOT / "README.md"
_STORE, _BY_KIND = PAGE.with_suffix(".json"), TypeAdapter(dict[str, Measurements])


def record(kind: str, work: str, measurement: Measurement) -> None:
    by_kind = _BY_KIND.validate_json(_STORE.read_bytes())
    kept = by_kind.get(kind, {}) | {work: measurement}
    by_kind[kind] = {name: kept[name] for name in WORKS if name in kept}
    _STORE.write_bytes(_BY_KIND.dump_json(by_kind, indent=1, exclude_defaults=True) + b"\n")
    _write(by_kind, kind)


def replace_section(section: str, text: str, page: Path = PAGE) -> None:
    marked = re.compile(rf"(?<=<!-- {section} -->\n).*?(?=<!-- /{section} -->)", re.DOTALL)
    page.write_text(marked.sub(lambda _: f"{text}\n", page.read_text()))


def _write(by_kind: dict[str, Measurements], kind: str) -> None:
    picture = PAGE.with_name(f"performance-{kind}.png")
    tables.chart(by_kind[kind], picture)
    replace_section(kind, tables.section(by_kind[kind], kind, picture.name))
    for page in (PAGE, README):
        replace_section("strongest", tables.summary(by_kind), page)


if __name__ == "__main__":
    stored = _BY_KIND.validate_json(_STORE.read_bytes())
    for each in stored:
        _write(stored, each)
