import pytest

from benchmarks.synthetic import people
from tests.choice.support import QUICK
from tests.support import fit


@pytest.fixture(scope="session")
def kinds_run(tmp_path_factory):
    """The folder of a fit on three planted kinds. `log.csv` lies beside it."""
    folder = tmp_path_factory.mktemp("kinds")
    people.kinds(200, 50, seed=1).frame.to_csv(folder / "log.csv", index=False)
    fit(folder / "log.csv", **QUICK, people="kinds", run_dir=folder / "run")
    return folder / "run"
