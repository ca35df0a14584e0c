import gc
import os
import shutil
import warnings
from functools import partial

import matplotlib
import pytest
from filelock import FileLock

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
        monkeypatch.setattr("lfir.report.scores.has_inputs", lambda task: False)
        for name in ("along", "over", "forest", "spreads", "line"):
            monkeypatch.setattr(f"lfir.report.pictures.{name}", lambda *_, **__: "")


@pytest.fixture(scope="session")
def once(tmp_path_factory):
    """`once(name, fill)` is a folder that `fill` wrote, once for all of xdist's workers."""
    root = tmp_path_factory.getbasetemp()
    root = root.parent if "PYTEST_XDIST_WORKER" in os.environ else root

    def filled(name, fill):
        folder = root / f"shared_{name}"
        done = folder.with_suffix(".done")
        with FileLock(folder.with_suffix(".lock")):
            if not done.exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                fill(folder)
                done.touch()
        return folder

    return filled


@pytest.fixture(scope="session")
def planted_run(once):
    """A run folder of the planted table, beside that table's CSV."""

    def fill(folder):
        tables.planted(8000, seed=1, useless=2).frame.to_csv(folder / "log.csv", index=False)
        with warnings.catch_warnings(action="ignore"):
            options = {"run_dir": folder / "run", "patience": 3, "subgroups": ["ward"]}
            lfir.fit(folder / "log.csv", **tables.COLUMNS, **options)

    return once("planted", fill) / "run"


@pytest.fixture(scope="session")
def planted_model(planted_run):
    return lfir.load(planted_run)


@pytest.fixture(scope="session")
def world_runs(once):
    """Fits each world on demand."""
    from lfir.cli import main

    def fill(world, folder):
        flags = ["--data.steps=3000", "--data.test_sizes=[20]", "--data.test_problems=30"]
        flags += ["--model.search.patience=4", f"--run_dir={folder}"]
        assert main(["fit", "--config", world, *flags]) == 0

    return lambda world: once(world, partial(fill, world))
