"""The `lfir` command."""

import argparse
import logging
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from rich.console import Console

from lfir import storage
from lfir.api import load
from lfir.bundled import config_path
from lfir.data.files import read_text, write_text
from lfir.errors import InputError
from lfir.report.export import write_predictions
from lfir.report.terminal import print_figures, print_summary

_COMMANDS = {
    "fit": "Discover rules, test them and write a run folder.",
    "validate": "Print a run's figures on its validation episodes.",
    "test": "Print a run's figures on its held-out episodes.",
    "predict": "Write each action's probability for a file.",
    "explain": "Follow an episode step by step, or list the most surprising decisions.",
}


def main(args: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    parser = argparse.ArgumentParser("lfir", description="Logic rules that explain an expert.")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, about in _COMMANDS.items():
        light = name in ("predict", "explain")  # These load neither Lightning nor the dataset.
        command = commands.add_parser(name, help=about, add_help=light, allow_abbrev=False)
        _add_options(command, name)
    options, rest = parser.parse_known_args(args)
    logging.getLogger("lfir").handlers = [logging.StreamHandler()]
    logging.getLogger("lfir").setLevel(logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(
                f"Note: {message}", file=sys.stderr
            )
            if options.command not in ("predict", "explain"):
                _run_lightning(options, rest)
            elif rest:
                raise InputError(f"Unknown option {rest[0]}. See lfir {options.command} --help.")
            else:
                _apply(options)
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    return 0


def _add_options(parser: argparse.ArgumentParser, name: str) -> None:
    parser.add_argument("--run_dir", type=Path, help="The run's folder.")
    parser.add_argument("--ckpt_path", type=Path, help="A checkpoint, instead of the folder.")
    if name not in ("predict", "explain"):
        parser.add_argument("-c", "--config", action="append", default=[])
        return
    parser.add_argument("--data.path", dest="path", help="By default, the steps of the fit.")
    if name == "predict":
        parser.add_argument("--output", type=Path, required=True, help="A new CSV file.")
        return
    parser.add_argument("--episode", help="The episode to follow.")
    parser.add_argument("--surprising", type=int, metavar="N", help="The N least expected steps.")
    parser.add_argument("--trees", type=int, help="How many of the generator's trees to list (3).")
    parser.add_argument("--output", type=Path, help="A new HTML file, instead of the terminal.")


def _existing_run(options: argparse.Namespace) -> Path:
    if not options.run_dir and not options.ckpt_path:
        raise InputError(f"lfir {options.command} needs a run. Pass --run_dir or --ckpt_path.")
    return options.ckpt_path.absolute().parent.parent if options.ckpt_path else options.run_dir


def _run_lightning(options: argparse.Namespace, rest: list[str]) -> None:
    from lfir.training import run
    from lfir.training.command import Command

    fitting, checkpoint = options.command == "fit", options.ckpt_path
    configs = [config_path(name) for name in options.config]
    for path in configs:
        _read_config(path)
    run_dir = options.run_dir
    if checkpoint or not (fitting or {"-h", "--help"} & {*rest}):
        origin = _existing_run(options)
        begun = (origin / storage.CONFIG).exists()
        if not begun and not configs:
            raise InputError(f"{origin} has no {storage.CONFIG}. Name a run, or pass --config.")
        configs = configs or [origin / storage.CONFIG]
        run_dir = run_dir or (origin if begun else None)
        resuming = run_dir is not None and run_dir.resolve() == origin.resolve()
        if fitting and begun and checkpoint.absolute() == origin / storage.CHECKPOINT:
            unsaved = not checkpoint.exists() and not (origin / storage.RULES).exists()
            checkpoint = None if unsaved else checkpoint  # It was killed in its first round.
    else:
        resuming = False
    folder = run.choose_run_dir(run_dir, resuming) if fitting else None
    with run.quiet_lightning():
        command = Command(options.command, [f"--config={path}" for path in configs] + rest, folder)
        trainer, module, source = command.trainer, command.model, command.datamodule
        if not fitting:
            figures = run.run_evaluation(
                trainer, module, source, load(checkpoint or run_dir), options.command
            )
            if trainer.is_global_zero:
                print_figures(Console(), figures)
            return
        for note in source.dataset.notes if run.is_first_process() else ():
            warnings.warn(note, stacklevel=1)
        run.run_fit(trainer, module, source, folder, command.saved, checkpoint)
    if trainer.is_global_zero:
        print_summary(Console(), module.model, module.conclude().rewards, folder)


def _read_config(path: Path) -> dict[str, Any]:
    try:
        config = yaml.safe_load(read_text(path))
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{path}, line {mark.line + 1}" if mark else path
        raise InputError(
            f"{place}: {getattr(error, 'problem', error)}. Correct the YAML."
        ) from error
    if not isinstance(config, dict):
        raise InputError(f"{path} is not a config. It needs keys such as model: and data:.")
    return config


def _steps_of(run_dir: Path) -> Any:
    for name in ("steps.parquet", "steps.jsonl"):
        if (run_dir / name).exists():
            return run_dir / name
    config = run_dir / storage.CONFIG
    path = config.exists() and _read_config(config)["data"]["init_args"].get("path")
    if not path:
        raise InputError(f"{run_dir} names no data file. Pass --data.path.")
    return path


def _own_backbone(run_dir: Path) -> bool:
    model = _read_config(run_dir / storage.CONFIG)["model"]
    parts = [model[name] for name in ("trajectory_reader", "ast_reader", "decoder")]
    return all(part["class_path"].startswith("lfir.") for part in parts)


def _apply(options: argparse.Namespace) -> None:
    run_dir = _existing_run(options)
    model, output = load(options.ckpt_path or run_dir), options.output
    if output and (output.exists() or not output.absolute().parent.is_dir()):
        problem = "already exists" if output.exists() else "is in a folder that does not exist"
        raise InputError(f"{output} {problem}. Choose another --output.")
    path = options.path or _steps_of(run_dir)
    if options.command == "predict":
        write_predictions(model, path, output)
    else:
        usual = 3 if model._suggest and not options.surprising and _own_backbone(run_dir) else 0
        trees = usual if options.trees is None else options.trees
        explanation = model.explain(path, options.episode, options.surprising, trees)
        if not output:
            print(explanation)
            return
        write_text(output, explanation.to_html())
    print(f"Wrote {output}")
