"""The LightningModule. An epoch is a round of the search, and its batches train the generator."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Self, get_args

import numpy as np
import pandas as pd
import torch
from lightning.pytorch import LightningModule
from torch import Tensor, distributed

from lfir import storage
from lfir.choice.network import PersonalWeights
from lfir.data.demonstrations import Demonstrations
from lfir.data.task import SPLITS, Task
from lfir.datamodules.base import (
    DemonstrationData,
    GeneratorBatch,
    HeldOutBatch,
    ReaderBatch,
    ReaderEpoch,
)
from lfir.datamodules.facts.naming import mentioned_objects
from lfir.errors import InputError
from lfir.files import read_text
from lfir.generator import AstReader, Decoder, GruReader, TrajectoryReader, check_causal
from lfir.generator.generator import Generator, teaching_loss
from lfir.generator.weights import SHIPPED
from lfir.irl.mdp import RewardScale
from lfir.irl.objectives import Likelihood
from lfir.logic.parsing import Line, RuleFile, parse_rules
from lfir.logic.signature import Signature
from lfir.migrations import FORMAT, has_fingerprint, upgrade_checkpoint
from lfir.model import Model
from lfir.search.conclusion import conclude
from lfir.search.discovery import Discovery, GuidedSearch, Request
from lfir.search.findings import Conclusion
from lfir.search.folds import cross_validate
from lfir.search.privacy import labels_of, with_labels, without_labels
from lfir.search.proposals import Sampled
from lfir.search.reading import READER_EPOCHS, Reading
from lfir.search.settings import SearchSettings
from lfir.search.strategies import read_strategies
from lfir.search.vocabularies import vocabulary_state
from lfir.training import checkpoints, evaluation
from lfir.training.arguments import DEFAULT_PARTS, build_arguments, is_default_backbone, plain
from lfir.training.effort import Effort
from lfir.training.splits import UNKNOWN, StoredSplit
from lfir.training.stopping import StopDeferral
from lfir.training.stored_run import UNFINISHED, UNFINISHED_NOTE

UNTRAINED_NOTE = (
    "This backbone starts untrained, so it will find little that the edits do not. Run "
    "`lfir pretrain --config pretrain --run_dir DIR` with the same backbone, and then pass "
    "--model.pretrained DIR."
)
_log = logging.getLogger(__name__)
People = Literal["auto", "own", "same", "kinds", "reader"]
RewardAbout = Literal["auto", "actions", "states"]


def _check_kinds(kinds: int | str | None, people: str, written_too: bool) -> None:
    if kinds is not None and people not in ("auto", "kinds"):
        raise InputError(f"--model.kinds does not go with --model.people {people}. Remove one.")
    if isinstance(kinds, int) and not 2 <= kinds <= 20:
        raise InputError("--model.kinds is a number from 2 to 20, or a file of rule sets.")
    if isinstance(kinds, str) and written_too:
        raise InputError("Kinds that you write are the whole model. Remove rules and discount.")


class RuleLearner(LightningModule):
    """Discovers weighted logic rules with a tree generator and a search.

    Each epoch begins with a round of the search, in which the generator proposes trees. The
    epoch's batches then train the generator on the best of them. The final rules are chosen when
    the fit ends, and are found in `model`. A reader of people is trained in further epochs, once
    the search has ended.

    Args:
        trajectory_reader: Encodes a window of steps.
        ast_reader: Encodes the tree written so far.
        decoder: Predicts the next node.
        objective: What the policy rules maximise.
        search: Limits and effort of the search.
        rules: A text file of rules to start from.
        discover: With false, only the weights of `rules` are fitted.
        anchor_action: The action whose reward is 0. With `discount`, asks for reward rules.
        discount: How much the expert values the next step, from 0 to 1.
        temperature: The reward difference that changes the expert's odds e-fold.
        refits: Repeat the search this often on resampled episodes, to see which rules recur.
        uniform: Sample trees from the grammar alone, as a control for the generator.
        pretrained: A run folder or checkpoint whose generator to start from. By default, the
            default backbone starts from the weights that come with lfir, and others untrained.
        learning_rate: Unless an optimizer is given. A pretrained generator takes a tenth of it.
        entropy_weight: How strongly the generator is kept varied.
        people: How people's weights may differ: each has their own, not at all (same), by a few
            kinds, or by traits that a reader finds in their past. Auto is own; but it is same
            without discovery, without history, or with a reward.
        people_reader: The causal trajectory reader for `people: reader`. By default a small GRU.
        reward_about: What reward rules pay for. With auto, actions in a table and in a world small
            enough to explore, and states in all other relational data.
        drift: With false, people's own weights stay the same along their steps.
        kinds: How many kinds of people to fit; or a text file with a named rule set for each kind,
            whose shares are then all that is sought.
        estimate_discount: Also find the discount under which the reward's rules fit best.
    """

    discovery: Discovery

    def __init__(
        self,
        trajectory_reader: TrajectoryReader | None = None,
        ast_reader: AstReader | None = None,
        decoder: Decoder | None = None,
        objective: Likelihood | None = None,
        search: SearchSettings | None = None,
        rules: str | None = None,
        discover: bool = True,
        anchor_action: str | None = None,
        discount: float | None = None,
        temperature: float = 1.0,
        refits: int = 0,
        uniform: bool = False,
        pretrained: str | None = None,
        learning_rate: float = 3e-3,
        entropy_weight: float = 0.2,
        people: People = "auto",
        people_reader: TrajectoryReader | None = None,
        reward_about: RewardAbout = "auto",
        drift: bool = True,
        kinds: int | str | None = None,
        estimate_discount: bool = False,
    ) -> None:
        super().__init__()
        _check_kinds(kinds, people, written_too=bool(rules or discount is not None))
        if reward_about not in get_args(RewardAbout):
            raise InputError(f"--model.reward_about is one of {', '.join(get_args(RewardAbout))}.")
        asked = anchor_action is not None or reward_about != "auto" or estimate_discount
        if (discount is None and asked) or not 0 <= (discount or 0) <= 1:
            raise InputError("A reward needs --model.discount from 0 to 1, such as 0.9.")
        if temperature <= 0 or refits < 0:
            raise InputError("Keep --model.temperature above 0, and --model.refits at 0 or more.")
        if people not in get_args(People):
            raise InputError(f"--model.people is one of {', '.join(get_args(People))}.")
        if people_reader and people != "reader":
            raise InputError("--model.people_reader needs --model.people reader. Pass that too.")
        given = (trajectory_reader, ast_reader, decoder, objective)
        parts: dict[str, Any] = {
            name: part or default()
            for (name, default), part in zip(DEFAULT_PARTS.items(), given, strict=True)
        }
        if people == "reader":
            parts["people_reader"] = people_reader or GruReader(width=32)
            check_causal(parts["people_reader"])
        settings = search or SearchSettings()
        self.save_hyperparameters(ignore=list(parts))
        self.save_hyperparameters(plain({**self.hparams, **parts, "search": settings}))

        self.generator = Generator(
            parts["trajectory_reader"], parts["ast_reader"], parts["decoder"]
        )
        self._starts_trained = is_default_backbone(parts)
        if self._starts_trained:
            checkpoints.load_pretrained(self.generator, SHIPPED)
        self.personal = PersonalWeights(parts["people_reader"]) if people == "reader" else None
        scale = None if discount is None else RewardScale(discount, temperature, anchor_action)
        seed = torch.initial_seed() % (1 << 32)
        threads = torch.get_num_threads()
        self.request = Request(
            parts["objective"],
            settings,
            RuleFile(),
            scale,
            discover and not isinstance(kinds, str),
            seed,
            threads,
            "kinds" if kinds else people,
            reward_about,
            drift,
            kinds if isinstance(kinds, int) else None,
            estimate_discount=estimate_discount,
        )
        self.kinds_path = kinds if isinstance(kinds, str) else None
        self.rules_path = rules
        self.refits = refits
        self.uniform = uniform
        self.pretrained = pretrained
        self.learning_rate = learning_rate
        self.entropy_weight = entropy_weight

        self.conclusion: Conclusion | None = None
        self.reading: Reading | None = None
        self.split: StoredSplit | None = None
        self._model: Model | None = None
        self._task: Task | None = None
        self._stored: dict[str, Any] = {}  # What a checkpoint holds beside the rules.
        self._loaded = False
        self._between_epochs = False
        self._deferral = StopDeferral()
        self._policy_ended = False  # By early stopping.
        self.effort = Effort()

    @property
    def model(self) -> Model:
        """The rules: the best so far during a fit, and the final ones after it."""
        if self._model is None:
            raise InputError("This learner has no rules yet. Fit it, or load it from a checkpoint.")
        return self._model

    @model.setter
    def model(self, model: Model) -> None:
        self._model = model

    @property
    def data(self) -> DemonstrationData:
        """The DataModule that the Trainer was given."""
        data = self.trainer.datamodule  # type: ignore[attr-defined]
        if not isinstance(data, DemonstrationData):
            raise InputError("RuleLearner needs datamodule=, such as lfir.datamodules.TableData.")
        return data

    # Fitting

    def name_objects(self, data: DemonstrationData) -> None:
        """Have the data name the objects that the user's rules, or loaded ones, may mention."""
        names = set(self._model.schema.signature.objects) if self._model else set()
        if self.rules_path and not self._model:
            lines = parse_rules(read_text(self.rules_path), None, self.rules_path).lines
            names |= mentioned_objects(line.rule for line in lines)
        data.name_objects(names)

    def prepare(self, task: Task, checked: bool = False) -> None:
        """Read and check all input, and set up the searches. `Trainer.fit` calls it if need be.

        A task that is `checked`, as that of a resumed run is, is not searched for leaks again.
        """
        self._read_rules(task.schema.signature)
        if self.pretrained and checkpoints.load_pretrained(self.generator, Path(self.pretrained)):
            self._starts_trained = True
        self.discovery = Discovery(replace(task, checks=()) if checked else task, self.request)
        self.split = StoredSplit.of(task)
        self.model = self.discovery.draft()
        self.conclusion = None
        self.reading = None
        self._task = task

    def _read_rules(self, signature: Signature | None) -> None:
        if self.rules_path:
            given = parse_rules(read_text(self.rules_path), signature, self.rules_path)
            self.request = replace(self.request, given=given)
        if self.kinds_path:
            written = read_strategies(read_text(self.kinds_path), signature, self.kinds_path)
            rules = dict.fromkeys(rule for own in written.values() for rule in own)
            given = RuleFile([*map(Line, rules)])
            self.request = replace(self.request, given=given, strategies=written)

    def setup(self, stage: str) -> None:
        self.name_objects(self.data)
        task = self.data.task
        if stage == "fit":
            seed = self.trainer.strategy.broadcast(self.request.seed)
            if task is not self._task or self.conclusion or seed != self.request.seed:
                self.request = replace(self.request, seed=seed)
                self.prepare(task, checked=task is self._task)
            self._loaded = False
            self.data.reader_epoch = None
            if self.personal:  # Its epochs have other batches than the generator's.
                self.trainer.reload_dataloaders_every_n_epochs = 1  # type: ignore[attr-defined]
        elif self.split and stage != "predict":
            self.data.evaluated = self.split.apply(task)
        elif stage != "predict" and len(task.groups) and not self._fitted_on(task):
            raise InputError(
                "This learner was fitted on other steps, and no record of their split lies with "
                "its checkpoint. Copy the split's file along. If everyone here is new, give its "
                "model to a fresh RuleLearner, and test that."
            )

    def _fitted_on(self, task: Task) -> bool:
        return "fingerprint" not in self._stored or has_fingerprint(
            task, self._stored["fingerprint"]
        )

    def configure_optimizers(self) -> torch.optim.Optimizer:
        rate = self.learning_rate / (10 if self._starts_trained else 1)
        groups: list[dict[str, Any]] = [{"params": self.generator.parameters(), "lr": rate}]
        if others := [
            x for name, x in self.named_parameters() if not name.startswith("generator.")
        ]:
            groups.append({"params": others})
        return torch.optim.Adam(groups, self.learning_rate)

    def on_fit_start(self) -> None:
        task = self.discovery.task
        if len(set(self._gather(task.fingerprint))) > 1:
            raise InputError("The processes hold different data. Give all the same files and seed.")
        resumed = self._stored.get("reader") if self._loaded else None
        if self._loaded:
            checkpoints.check_resumable(self._stored, task, "The checkpoint")
            self.discovery.restore(with_labels(self._stored["search"], task))
        elif not (self._starts_trained or self.uniform) and self.request.discover:
            _log.warning(UNTRAINED_NOTE)
        self.discovery.use_threads(torch.get_num_threads())  # Lightning shares out the cores.
        self._stored = {
            "format_version": FORMAT,
            "search": without_labels(self.discovery.state(), task),
            "vocabulary": vocabulary_state(task.vocabulary, set(labels_of(task))),
            "fingerprint": task.fingerprint,
        }
        self._policy_ended = False
        if self.trainer.is_global_zero and not self.trainer.fast_dev_run:  # type: ignore[attr-defined]
            self._leave_split()
        if resumed:
            self._begin_reading(resumed)

    def _leave_split(self) -> None:
        """Beside local checkpoints, so that a learner loaded from one knows whom it has seen."""
        for callback in self.trainer.checkpoint_callbacks:
            folder = getattr(callback, "dirpath", None)
            if self.split and folder and "://" not in str(folder):
                self.split.leave_for(Path(folder))

    def on_train_epoch_start(self) -> None:
        self._end_deferral()
        self._between_epochs = False
        self.effort.searches = ()
        if self.reading:
            return
        searches = self.search_round()
        self.effort.searches = [guided.search for guided in searches]
        samplers = [] if self.uniform else [x.sampler for x in searches if x.sampler]
        self.data.trees.fill(samplers, self.request.seed, self.discovery.round, self.global_rank)

    def search_round(self) -> list[GuidedSearch]:
        """Propose, score and select once in each search that goes on, and return those."""
        searches = self.discovery.active(self._most_rounds)
        if searches:
            self.discovery.run_round(searches, self._propose, self._gather, self.global_rank)
        self.model = self._marked(self.discovery.draft())
        self.conclusion = None
        self._store_search()
        return searches

    def _store_search(self) -> None:
        self._stored["search"] = without_labels(self.discovery.state(), self.discovery.task)

    @property
    def _most_rounds(self) -> int | None:
        """The epochs that the searches may have."""
        epochs = self.trainer.max_epochs
        if self.personal and epochs and epochs > 0:
            return epochs - min(READER_EPOCHS, epochs // 2)
        return epochs

    def _propose(self, guided: GuidedSearch, rng: np.random.Generator) -> Sampled:
        assert guided.sampler
        generator = None if self.uniform else self.generator
        count = guided.search.proposals
        self.generator.eval()
        with self.trainer.precision_plugin.forward_context():
            rules = guided.sampler.propose(generator, guided.search.fit, count, rng)
        self.generator.train()
        return rules

    def training_step(self, batch: GeneratorBatch | ReaderBatch, batch_idx: int) -> Tensor:
        # Touching every parameter satisfies DDP whichever ones this batch leaves unused.
        touched = self.parameters() if self.trainer.world_size > 1 else [self.generator.start]
        loss = 0 * torch.stack([parameter.sum() for parameter in touched]).sum()
        if isinstance(batch, ReaderBatch):
            assert self.reading
            loss = loss + self.reading.loss(batch.episodes)
            self._record({"train/reader_loss": loss.item()})
        elif batch.trees:
            log_probability, entropy = self.generator(batch.trees)
            loss = loss + teaching_loss(log_probability, entropy, self.entropy_weight)
            self._record({"train/generator_loss": loss.item()})
        return loss

    def on_train_batch_end(self, outputs: Any, batch: Any, batch_idx: int) -> None:
        if self.reading:
            self.reading.note_step()
            if batch_idx + 1 == self.trainer.num_training_batches:  # Validation comes next.
                self.reading.offer(*self._gather(self.reading.review())[0])
                self._follow_reading()

    def _begin_reading(self, stored: dict[str, Any] | None = None) -> None:
        """Choose the rules, and turn to the reader; with `stored`, where a checkpoint left it."""
        assert self.personal
        before = self.model
        conclusion = self.choose_rules()
        reader = self.hparams["people_reader"]
        self.reading = Reading.of(conclusion, self.discovery.task, self.personal, reader)
        if self.reading:
            self.reading.begin(stored, before)
            self._follow_reading()

    def _follow_reading(self) -> None:
        """Take the best model so far, and put the next epoch's batches in place."""
        reading = self.reading
        assert reading
        self.model = reading.conclusion.model
        self._stored["reader"] = reading.state()
        key = self.request.seed, reading.epoch, self.global_rank
        self.data.reader_epoch = ReaderEpoch(reading.episodes, reading.batches, key)

    def on_train_epoch_end(self) -> None:
        figures = self.effort.figures(self.discovery, sum(self._gather(self.discovery.scored)))
        sizes = {"search/rules": len(self.model.rules), "generator/parameters": self.generator.size}
        self._record(figures | sizes)
        searching = not self.reading and bool(self.discovery.active(self._most_rounds))
        if self.personal and not self.reading:
            searching &= not 0 < (self._most_rounds or 0) <= self.discovery.round
            searching &= not self._policy_ended or bool(self.request.reward)
            if not searching:
                self._begin_reading()
        if self.reading.done if self.reading else not searching:
            self.trainer.should_stop = True
        self._between_epochs = True
        self._begin_deferral()

    def on_validation_start(self) -> None:
        self._begin_deferral()

    def on_validation_end(self) -> None:
        self._end_deferral()

    def _begin_deferral(self) -> None:
        """The figures that early stopping watches say nothing of a reward or reader yet to come."""
        fitting = self.trainer.state.fn == "fit" and not self.trainer.sanity_checking
        if fitting and (self.personal or self.request.reward):
            self._deferral.begin(self.trainer)

    def _end_deferral(self) -> None:
        if self._deferral.end(self.trainer) and not self.reading:
            self._policy_ended = True
            self.discovery.start_reward()
            self._store_search()

    def on_fit_end(self) -> None:
        self._end_deferral()
        self._between_epochs = False
        self.choose_rules()

    def choose_rules(self) -> Conclusion:
        """Choose the final rules from the searches as they stand. The end of a fit calls it."""
        if self.conclusion is None:
            unfinished = self._reward_unfinished()
            conclusion = conclude(self.discovery, self.refits)
            if self.discovery.task.folds:
                cross_validate(self.discovery, conclusion, self._most_rounds)
            conclusion = self._gather(conclusion)[0]
            if unfinished:
                conclusion.model = replace(conclusion.model, metrics={UNFINISHED: 1.0})
                for diagnostics in conclusion.rewards.values():
                    diagnostics["failures"].insert(0, UNFINISHED_NOTE)
                evaluation.warn_unfinished()
            self.conclusion = conclusion
            self.model = conclusion.model
        return self.conclusion

    def _reward_unfinished(self) -> bool:
        """Whether a reward's search has neither come to rest nor had its share of `max_epochs`."""
        limit = self._most_rounds
        if not self.request.reward or (limit and 2 <= limit <= self.discovery.round):
            return False
        return bool(self.discovery.active(limit))

    def _marked(self, model: Model) -> Model:
        return replace(model, metrics={UNFINISHED: 1.0}) if self._reward_unfinished() else model

    def fit_is_ending(self) -> bool:
        """Whether no epoch will follow the one that has just ended."""
        self._end_deferral()
        trainer = self.trainer
        epochs = trainer.current_epoch + 1
        may_stop = epochs >= (trainer.min_epochs or 0) and self.global_step >= (
            trainer.min_steps or 0
        )
        at_limit = epochs == trainer.max_epochs or self.global_step == trainer.max_steps
        return self._between_epochs and (at_limit or (trainer.should_stop and may_stop))

    # Evaluating

    def validation_step(self, batch: HeldOutBatch) -> None:
        fitting = self.trainer.state.fn == "fit"
        model = self.model if fitting or not batch.steps else self._blind_to_validation()
        self._record(evaluation.held_out_figures(model, batch, ranking=not fitting))

    def _blind_to_validation(self) -> Model:
        """The rules, refitted if their final weights have seen any of the validation steps."""
        task = self.data.evaluated
        evaluation.check_rules(self.model, task)
        before = self.split.in_the_fit(self.data.task) if self.split else task.split
        if (before[task.steps("validation")] == UNKNOWN).all():
            return self.model
        if self.rules_path and Path(self.rules_path).exists():  # For the signs that it asks for.
            self._read_rules(None)
        train = before == SPLITS.index("train")
        return evaluation.refitted_on(self.model, task, train, self.request)

    def test_step(self, batch: HeldOutBatch) -> None:
        evaluation.check_rules(self.model, self.data.task)
        figures = evaluation.held_out_figures(self.model, batch)
        if self.conclusion and self.data.task is self._task:
            figures |= evaluation.comparisons(self.conclusion, batch)
            figures |= evaluation.cross_validated(self.conclusion, self.data.task)
            self.model = replace(self.model, metrics={**self.model.metrics, **figures})
            self.conclusion.model = self.model
        self._record(figures)

    def predict_step(self, batch: Demonstrations) -> pd.DataFrame:
        """A row for each legal action of each step, with its probability."""
        evaluation.check_rules(self.model, self.data.task)
        return evaluation.predictions(self.model, batch)

    def _record(self, figures: dict[str, Any]) -> None:
        """Every process has computed these on all steps, so nothing is synchronised."""
        for name, value in figures.items():
            shown = name in ("val/log_loss", "search/rules")
            self.log(name, float(value), shown, on_step=False, on_epoch=True, batch_size=1)

    def _gather(self, item: Any) -> list[Any]:
        """One object from every process, in order of rank."""
        if self.trainer.world_size == 1:
            return [item]
        items: list[Any] = [None] * self.trainer.world_size
        distributed.all_gather_object(items, item)
        return items

    # Checkpoints

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        # Callbacks decide to stop after this module's own hook, so only here is it known that a
        # checkpoint is the fit's last, and should hold the final rules.
        if self.fit_is_ending():
            self.choose_rules()
        checkpoint["lfir"] = self._stored | {"model": self.model.to_json()}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        upgrade_checkpoint(checkpoint)  # Lightning has read the file itself.
        checkpoints.load_generator(self.generator, checkpoint)  # For its short error.
        checkpoints.check_reader(self, checkpoint)
        self._stored = dict(checkpoint["lfir"])
        self._loaded = True
        self.model = storage.from_json(self._stored["model"], "the checkpoint")
        self.conclusion = None

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls, checkpoint_path: str | Path, map_location: Any = None, **kwargs: Any
    ) -> Self:
        """The learner in a checkpoint of any release, with its generator and its rules.

        Nothing that the file names is imported: import a backbone or objective of your own first.

        Args:
            checkpoint_path: The file.
            map_location: As for `torch.load`.
            **kwargs: Constructor arguments, in place of the stored ones.
        """
        path = Path(checkpoint_path)
        checkpoint = checkpoints.read(path)
        arguments = build_arguments(checkpoint["hyper_parameters"], kwargs)
        # With an instantiator, Lightning would import the classes that the file names.
        arguments |= {"weights_only": True, "_instantiator": None}
        learner = super().load_from_checkpoint(path, map_location, **arguments)
        learner.pretrained = kwargs.get("pretrained")
        learner.split = StoredSplit.near(path, checkpoint["lfir"]["fingerprint"])
        if UNFINISHED in learner.model.metrics:
            evaluation.warn_unfinished()
        return learner
