"""The `lfir` command."""

import argparse
import gc
import io
import logging
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console

from lfir.api import load
from lfir.configuration import config_path
from lfir.errors import InputError
from lfir.files import replacing, write_text
from lfir.model import Model
from lfir.planning.solving import solve
from lfir.report.comparison import losses_by_person, paired
from lfir.report.export import as_text, write_predictions, write_table
from lfir.report.terminal import print_comparison, print_figures, print_shares, print_summary
from lfir.search.findings import Conclusion
from lfir.training.stored_run import StoredRun

if TYPE_CHECKING:
    from lfir.training.command import Command

_VALIDATION = (
    "These figures come from weights that were fitted without the validation steps. The run's own "
    "validation steps did help choose its rules, so report the figures of lfir test."
)


def main(args: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    if args is None:  # At its usual pace, the collector spends seconds on PyTorch's modules.
        gc.set_threshold(200_000)
    parser = argparse.ArgumentParser("lfir", description="Logic rules that explain an expert.")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, (handler, about) in _COMMANDS.items():
        # These need no Lightning. The others leave their help, and most flags, to LightningCLI.
        light = handler in (_predict, _explain, _solve, _compare)
        command = commands.add_parser(name, help=about, add_help=light, allow_abbrev=False)
        command.set_defaults(handler=handler)
        _add_options(command, name)
    options, rest = parser.parse_known_args(args)
    logging.getLogger("lfir").handlers = [logging.StreamHandler()]
    logging.getLogger("lfir").setLevel(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A console may lack the letters of a name.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_note
            return options.handler(options, rest) or 0
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    except BrokenPipeError:  # A reader such as `head` has seen enough.
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


def _show_note(message: Warning | str, *_: object, **__: object) -> None:
    print(f"Note: {message}", file=sys.stderr)


def _imported(module: str) -> str:
    try:
        return import_module(module).__name__
    except ImportError as error:
        raise argparse.ArgumentTypeError(f"{error}. Put it on PYTHONPATH.") from error


def _add_options(parser: argparse.ArgumentParser, name: str) -> None:
    if name == "compare":
        parser.add_argument(
            "runs", type=Path, nargs="+", metavar="RUN", help="Two folders or more."
        )
        parser.add_argument("--output", type=Path, help="A new CSV file.")
        return
    parser.add_argument("--run_dir", type=Path, help="The run's folder.")
    if name == "benchmark":
        parser.add_argument("-c", "--config", action="append", default=["benchmark"])
        parser.add_argument("--pretrained", type=Path)
        parser.add_argument("--logs", type=Path, nargs="+", default=[])
        parser.add_argument("--tasks", type=int, default=6)
        parser.add_argument("--trees", type=int, nargs="+", default=[10, 100, 1000])
        return
    parser.add_argument("--ckpt_path", type=Path, help="A checkpoint, instead of the folder.")
    if name == "solve":
        parser.add_argument("--problem", type=Path, required=True, help="A PDDL file.")
        parser.add_argument("--output", type=Path, required=True, help="A new plan file.")
        parser.add_argument("--seconds", type=float, default=60.0, help="The time limit (60).")
        parser.add_argument("--first_plan", action="store_true", help="Seek no shorter plan.")
        parser.add_argument("--by_reward", action="store_true", help="Follow the reward alone.")
        return
    if name == "split":
        parser.add_argument("--output", type=Path, help="A new CSV file.")
    if name not in ("predict", "explain"):
        parser.add_argument("-c", "--config", action="append", default=[])
        return
    parser.add_argument("--data.path", dest="path", help="By default, the steps of the fit.")
    parser.add_argument(
        "--import", metavar="MODULE", type=_imported, help="Allow the run to use a class of yours."
    )
    if name == "predict":
        parser.add_argument("--output", type=Path, required=True, help="A new CSV file.")
        return
    parser.add_argument("--episode", help="The episode to follow.")
    parser.add_argument("--surprising", type=int, metavar="N", help="The N least expected steps.")
    parser.add_argument("--trees", type=int, help="How many of the generator's trees to list (3).")
    parser.add_argument("--output", type=Path, help="A new HTML file, instead of the terminal.")


def _stored_run(options: argparse.Namespace) -> StoredRun:
    if not options.run_dir and not options.ckpt_path:
        raise InputError(f"lfir {options.command} needs a run. Pass --run_dir or --ckpt_path.")
    return StoredRun.of(options.ckpt_path) if options.ckpt_path else StoredRun(options.run_dir)


@cache
def _freeze_imports() -> None:
    """Keep the collector off PyTorch's modules, which would cost it a second as Python exits."""
    gc.freeze()


@contextmanager
def _built(
    options: argparse.Namespace, rest: list[str], stored: StoredRun | None, run_dir: Path | None
) -> Iterator["Command"]:
    """The objects of the run's own config, then the given ones, then the flags."""
    from lfir.training.command import Command
    from lfir.training.trainer import quiet_lightning

    _freeze_imports()
    configs = [config_path(name) for name in options.config]
    if stored and stored.config.exists():
        configs.insert(0, stored.config)
    elif stored and not configs:
        raise InputError(f"{stored.config} does not exist. Name a run, or pass --config.")
    with quiet_lightning():
        yield Command(options.command, [*(f"--config={x}" for x in configs), *rest], run_dir)


def _rebuilt(options: argparse.Namespace, rest: list[str]) -> AbstractContextManager["Command"]:
    """Those of a stored run, with a Trainer that writes nothing. The help needs no run."""
    return _built(options, rest, None if {"-h", "--help"} & {*rest} else _stored_run(options), None)


def _train(options: argparse.Namespace, rest: list[str]) -> None:
    from lfir.training.folder import RunFolder
    from lfir.training.run import run_fit, run_pretraining

    stored = _stored_run(options) if options.ckpt_path else None
    if stored and stored.config.exists() and stored.command != options.command:
        raise InputError(
            f"{options.ckpt_path} is from lfir {stored.command}. Resume it with that command, or "
            "start a fit from its generator with --model.pretrained."
        )
    fitting = options.command == "fit"
    folder = RunFolder.choose(options.run_dir, options.ckpt_path)
    with _built(options, rest, stored, folder.path) as command:
        trainer = command.trainer
        checkpoint = folder.check(command.config_text, trainer.is_global_zero)
        for note in command.datamodule.task.notes if fitting and trainer.is_global_zero else ():
            warnings.warn(note, stacklevel=1)
        run = (trainer, command.model, command.datamodule, folder, command.config_text, checkpoint)
        if not fitting:
            run_pretraining(*run)
        elif fault := run_fit(*run, show=_show)[1]:
            raise fault
    if trainer.is_global_zero and fitting:
        print(f"Rules and report.html are in {folder.path}")
    elif trainer.is_global_zero:
        print(f"To start a fit of this backbone from it: --model.pretrained {folder.path}")


def _benchmark(options: argparse.Namespace, rest: list[str]) -> None:
    from lfir.training import benchmark
    from lfir.training.checkpoints import load_pretrained
    from lfir.training.folder import RunFolder
    from lfir.training.run import run_pretraining

    if min(options.tasks, *options.trees) < 1:
        raise InputError("--tasks and --trees are counts. Give 1 or more.")
    folder = RunFolder.choose(options.run_dir)
    rest += ["--trainer.max_epochs=0"] * bool(options.pretrained)
    with _built(options, rest, None, folder.path) as command:
        trainer, module = command.trainer, command.model
        folder.check(command.config_text, trainer.is_global_zero)
        if options.pretrained:
            load_pretrained(module.generator, options.pretrained)
        logs = [benchmark.logged(config) for config in options.logs]

        def score() -> None:
            own = {benchmark.OWN: module.generator}
            table = benchmark.scored(own, logs, options.tasks, options.trees)
            print_shares(Console(), table)
            benchmark.report(table, trainer, folder.path)
            print(f"benchmark.csv and the weights are in {folder.path}")

        run_pretraining(
            trainer, module, command.datamodule, folder, command.config_text, then=score
        )


def _show(conclusion: Conclusion) -> None:
    print_summary(Console(), conclusion)
    for note in conclusion.notes:
        warnings.warn(note, stacklevel=1)


def _split(options: argparse.Namespace, rest: list[str]) -> None:
    from lfir.training.run import stored_split

    with _rebuilt(options, rest) as command:
        if not options.output:
            raise InputError("lfir split needs a place for the list. Pass --output FILE.csv.")
        command.model.model = model = _open(options, [])[1]
        command.model.name_objects(command.datamodule)
        task = command.datamodule.task
    split = stored_split(options.ckpt_path or options.run_dir, task, model)
    with replacing(options.output) as partial:
        split.listing(task).map(as_text).to_csv(partial, index=False)
    print(f"Wrote {options.output}")


def _evaluate(options: argparse.Namespace, rest: list[str]) -> None:
    from lfir.training.run import run_evaluation

    with _rebuilt(options, rest) as command:
        source = options.ckpt_path or options.run_dir
        command.model.model = load(source)
        figures = run_evaluation(
            command.trainer, command.model, command.datamodule, source, options.command
        )
    if command.trainer.is_global_zero and options.command == "test":
        print_figures(Console(), figures)
    elif command.trainer.is_global_zero:
        print_figures(Console(), figures, "Validation figures")
        print(_VALIDATION)


def _compare(options: argparse.Namespace, rest: list[str]) -> None:
    from lfir.training.evaluation import check_rules
    from lfir.training.run import stored_split

    if len(set(options.runs)) < 2:
        raise InputError("lfir compare needs two different runs, as in lfir compare runs/a runs/b.")
    losses = {}
    for run in options.runs:
        own = argparse.Namespace(**vars(options), run_dir=run, ckpt_path=None, config=[])
        model = _open(own, rest)[1]
        own.command = "test"
        with _rebuilt(own, []) as command:
            command.model.model = model
            command.model.name_objects(command.datamodule)
            task = command.datamodule.task
        check_rules(model, task)
        if not (test := stored_split(run, task, model).apply(task).part("test")):
            raise InputError(f"{run} held nobody out. Fit it with --data.test, and without folds.")
        losses[str(run)] = losses_by_person(model, test, task.groups)
    table = paired(losses)
    print_comparison(Console(), table)
    if options.output:
        write_table(table.set_index("model"), options.output)
        print(f"Wrote {options.output}")


def _open(options: argparse.Namespace, rest: list[str]) -> tuple[StoredRun, Model]:
    """The run and its rules, once the options and the place for the output are checked."""
    if rest:
        raise InputError(f"Unknown option {rest[0]}. See lfir {options.command} --help.")
    stored = _stored_run(options)
    model = load(options.ckpt_path or stored.folder)
    output = options.output
    if output and (output.exists() or not output.absolute().parent.is_dir()):
        problem = "already exists" if output.exists() else "is in a folder that does not exist"
        raise InputError(f"{output} {problem}. Choose another --output.")
    return stored, model


def _solve(options: argparse.Namespace, rest: list[str]) -> int:
    _, model = _open(options, rest)
    plan = solve(model, options.problem, options.seconds, options.first_plan, options.by_reward)
    if plan is None:
        print(
            f"Found no plan for {options.problem}. It has none, or needs more than "
            f"--seconds {options.seconds:g} or the 1 GB that a search may take.",
            file=sys.stderr,
        )
        return 1
    write_text(options.output, str(plan))
    means = "The rules alone sufficed" if plan.rules_alone else "The rules needed search"
    means = "It follows the reward alone" if options.by_reward else means
    print(f"Wrote {options.output}: {len(plan.actions)} moves, cost {plan.cost:g}. {means}.")
    return 0


def _predict(options: argparse.Namespace, rest: list[str]) -> None:
    stored, model = _open(options, rest)
    write_predictions(model, options.path or stored.steps(), options.output)
    print(f"Wrote {options.output}")


def _explain(options: argparse.Namespace, rest: list[str]) -> None:
    stored, model = _open(options, rest)
    steps = options.path or stored.steps()
    usual = 3 if model.suggest and not options.surprising and stored.has_own_backbone() else 0
    trees = usual if options.trees is None else options.trees
    explanation = model.explain(steps, options.episode, options.surprising, trees)
    if options.output:
        write_text(options.output, explanation.to_html())
        print(f"Wrote {options.output}")
    else:
        print(explanation)


_COMMANDS = {
    "fit": (_train, "Discover rules, test them and write a run folder."),
    "validate": (_evaluate, "Print a run's figures on its validation episodes."),
    "test": (_evaluate, "Print a run's figures on its held-out episodes."),
    "compare": (_compare, "Say which run predicts better, on the held-out people they share."),
    "split": (_split, "Write which episodes or groups a run trained on, and which it held out."),
    "predict": (_predict, "Write each action's probability for a file."),
    "explain": (_explain, "Follow an episode step by step, or list the most surprising decisions."),
    "pretrain": (_train, "Train a backbone of the generator on generated tasks."),
    "benchmark": (_benchmark, "Pretrain a backbone briefly, and score the trees that it proposes."),
    "solve": (_solve, "Write a plan for a PDDL problem."),
}
