import gc
import os
import warnings

import matplotlib
import pytest

os.environ |= {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "WANDB_SILENT": "true"}
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ["MPLCONFIGDIR"] = matplotlib.get_cachedir()  # Subprocesses then share its list of fonts.

import lfir
from benchmarks.synthetic import tables

gc.set_threshold(200_000)  # As the command does: the search makes many small objects.


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("XDG_CACHE_HOME", "WANDB_CACHE_DIR", "WANDB_DATA_DIR", "WANDB_CONFIG_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "home"))


@pytest.fixture(autouse=True)
def plain_reports(request, monkeypatch):
    """Pictures and boosting take seconds, so only shared runs and the report's tests have them."""
    if request.path.parent.name != "report":
        monkeypatch.setattr("lfir.report.scores.can_boost", lambda task: False)
        for name in ("along", "over", "kinds", "line"):
            monkeypatch.setattr(f"lfir.report.pictures.{name}", lambda *args: "")


@pytest.fixture(scope="session")
def planted_run(tmp_path_factory):
    """A run folder of the planted table, beside that table's CSV."""
    folder = tmp_path_factory.mktemp("planted")
    frame = tables.planted(8000, seed=1, useless=2).frame
    frame.to_csv(folder / "log.csv", index=False)
    with warnings.catch_warnings(action="ignore"):
        options = {"run_dir": folder / "run", "patience": 3, "subgroups": ["ward"]}
        lfir.fit(folder / "log.csv", **tables.COLUMNS, **options)
    return folder / "run"


@pytest.fixture(scope="session")
def planted_model(planted_run):
    return lfir.load(planted_run)


@pytest.fixture(scope="session")
def world_runs(tmp_path_factory):
    """Fits each world once, on demand."""
    from lfir.cli import main

    folder = tmp_path_factory.mktemp("worlds")

    def run(world):
        flags = ["--data.steps=3000", "--data.test_sizes=[20]", "--data.test_problems=30"]
        flags += ["--model.search.patience=4", f"--run_dir={folder / world}"]
        assert (folder / world).exists() or main(["fit", "--config", world, *flags]) == 0
        return folder / world

    return run
