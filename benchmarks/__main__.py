"""`python -m benchmarks [NAME ...]` measures, and writes the tables into benchmarks/results."""

import os
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

RESULTS = Path(__file__).parent / "results"
BLOCK = r"(<!-- {0} -->\n).*?(<!-- end -->)"


def main(wanted: list[str]) -> None:
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    pages = {
        name: path
        for path in sorted(RESULTS.glob("*.md"))
        for name in re.findall(r"<!-- (\w+\.\w+) -->", path.read_text())
    }
    chosen = [name for name in pages if not wanted or {name, name.split(".")[0]} & set(wanted)]
    if not chosen:
        sys.exit(f"Choose from: {', '.join(pages)}")
    commit = subprocess.getoutput("git rev-parse --short=7 HEAD")
    for name in chosen:
        module, function = name.split(".")
        result = getattr(import_module(f"benchmarks.{module}"), function)()
        print(f"{name}\n{result}\n", flush=True)
        page = pages[name].read_text()
        block = re.search(BLOCK.format(name), page, re.DOTALL)
        filled = f"{result}\n\nMeasured at commit `{commit}`.\n"
        pages[name].write_text(page[: block.end(1)] + filled + page[block.start(2) :])


main(sys.argv[1:])
