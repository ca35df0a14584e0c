"""`python -m benchmarks [NAME ...]` measures, and writes the tables into the pages of docs/."""

import os
import re
import sys
from importlib import import_module
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"
BLOCK = r"(<!-- {0} -->\n).*?(<!-- end -->)"


def main(wanted: list[str]) -> None:
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    pages = {
        name: path
        for path in sorted(DOCS.glob("*.md"))
        for name in re.findall(r"<!-- (\w+\.\w+) -->", path.read_text())
    }
    chosen = [name for name in pages if not wanted or {name, name.split(".")[0]} & set(wanted)]
    if not chosen:
        sys.exit(f"Choose from: {', '.join(pages)}")
    for name in chosen:
        module, function = name.split(".")
        result = getattr(import_module(f"benchmarks.{module}"), function)()
        print(f"{name}\n{result}\n", flush=True)
        page = pages[name].read_text()
        block = re.search(BLOCK.format(name), page, re.DOTALL)
        pages[name].write_text(f"{page[: block.end(1)]}{result}\n{page[block.start(2) :]}")


main(sys.argv[1:])
