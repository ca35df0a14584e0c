"""`python -m benchmarks [NAME ...]` measures, and writes the tables into docs/benchmarks.md."""

import os
import re
import sys
from importlib import import_module
from pathlib import Path

PAGE = Path(__file__).parent.parent / "docs" / "benchmarks.md"
BLOCK = r"(<!-- {0} -->\n).*?(<!-- end -->)"


def main(wanted: list[str]) -> None:
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    names = re.findall(r"<!-- (\w+\.\w+) -->", PAGE.read_text())
    chosen = [name for name in names if not wanted or {name, name.split(".")[0]} & set(wanted)]
    if not chosen:
        sys.exit(f"Choose from: {', '.join(names)}")
    for name in chosen:
        module, function = name.split(".")
        result = getattr(import_module(f"benchmarks.{module}"), function)()
        print(f"{name}\n{result}\n", flush=True)
        page = PAGE.read_text()
        block = re.search(BLOCK.format(name), page, re.DOTALL)
        PAGE.write_text(f"{page[: block.end(1)]}{result}\n{page[block.start(2) :]}")


main(sys.argv[1:])
