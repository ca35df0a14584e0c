"""The LightningModule. An epoch is a round of the search, and its batches teach the generator."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningModule
from torch import Tensor, distributed

from lfir import storage
from lfir.data.demonstrations import total
from lfir.datamodules.base import DemonstrationData
from lfir.discovery.conclusion import conclude
from lfir.discovery.findings import Conclusion
from lfir.discovery.rounds import Discovery, GuidedSearch, Request
from lfir.discovery.vocabularies import vocabulary_state
from lfir.errors import InputError
from lfir.files import read_text
from lfir.generator import (
    AstReader,
    Decoder,
    GatedReader,
    PathDecoder,
    TrajectoryReader,
    TreeAstReader,
)
from lfir.generator.generator import Generator, teaching_loss
from lfir.irl.mdp import RewardScale
from lfir.irl.objectives import Likelihood
from lfir.logic.formula import Rule
from lfir.logic.parsing import RuleFile, parse_rules
from lfir.model import FORMAT, Model
from lfir.search.settings import SearchSettings
from lfir.training import checkpoints
from lfir.training.metrics import measure


class RuleLearner(LightningModule):
    """Discovers weighted logic rules with a tree generator and a search.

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
        pretrained: A run folder or checkpoint whose generator to start from.
        learning_rate: For the generator.
        entropy_weight: How strongly the generator is kept varied.
    """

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
    ) -> None:
        super().__init__()
        if (discount is None and anchor_action is not None) or not 0 <= (discount or 0) <= 1:
            raise InputError("A reward needs --model.discount from 0 to 1, such as 0.9.")
        if temperature <= 0 or refits < 0:
            raise InputError("Keep --model.temperature above 0, and --model.refits at 0 or more.")
        self.generator = Generator(
            trajectory_reader or GatedReader(),
            ast_reader or TreeAstReader(),
            decoder or PathDecoder(),
        )
        scale = None if discount is None else RewardScale(discount, temperature, anchor_action)
        seed, threads = torch.initial_seed() % (1 << 32), torch.get_num_threads()
        settings, objective = search or SearchSettings(), objective or Likelihood()
        self.request = Request(objective, settings, RuleFile(), scale, discover, seed, threads)
        self.rules_path, self.refits, self.uniform = rules, refits, uniform
        self.pretrained = pretrained
        self.learning_rate, self.entropy_weight = learning_rate, entropy_weight
        self.conclusion: Conclusion | None = None
        self.model: Model
        self.source: DemonstrationData
        self.discovery: Discovery
        self._taught: list[GuidedSearch] = []
        self._began = monotonic()

    def prepare(self, source: DemonstrationData, resuming: bool = False) -> None:
        """Read and check all input. Call it before `Trainer.fit`."""
        if self.rules_path:
            signature = source.task.schema.signature
            given = parse_rules(read_text(self.rules_path), signature, self.rules_path)
            self.request = replace(self.request, given=given)
        if self.pretrained and not resuming:
            checkpoints.load_generator(self.generator, checkpoints.read(Path(self.pretrained)))
        self.source, self.discovery = source, Discovery(source.task, self.request)
        self.model = self.discovery.draft()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.generator.parameters(), self.learning_rate)

    def on_train_start(self) -> None:
        # Lightning shares the cores out among processes.
        self.discovery.use_threads(torch.get_num_threads())

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        if batch_idx == 0:
            searches = self.discovery.active(self.trainer.max_epochs)
            if searches:
                self.discovery.run_round(searches, self._sample, _gather, self.global_rank)
            self._taught = [
                guided for guided in searches if guided.sampler.trees and not self.uniform
            ]
            self.model, self.conclusion = self.discovery.draft(), None

    def _sample(self, guided: GuidedSearch, rng: np.random.Generator) -> list[Rule]:
        self.generator.eval()
        with self.trainer.precision_plugin.forward_context():
            generator = None if self.uniform else self.generator
            rules = guided.sampler.propose(
                generator, guided.search.fit, self.request.settings.proposals, rng
            )
        self.generator.train()
        return rules

    def training_step(self, batch: int, batch_idx: int) -> Tensor:
        # Touching every parameter satisfies DDP whichever embeddings a swapped part ignores.
        shared = self.trainer.world_size > 1
        touched = list(self.generator.parameters()) if shared else [self.generator.start]
        loss = 0 * torch.stack([parameter.sum() for parameter in touched]).sum()
        if self._taught:
            key = [self.request.seed, self.discovery.round, batch, self.global_rank]
            guided = self._taught[(batch + self.discovery.round) % len(self._taught)]
            trees = guided.sampler.batch(np.random.default_rng(key))
            log_probability, entropy = self.generator(trees)
            loss = loss + teaching_loss(log_probability, entropy, self.entropy_weight)
            self._record({"train/generator_loss": loss.item()})
        return loss

    def on_train_epoch_end(self) -> None:
        searches = [guided.search for guided in self.discovery.policy]
        steps = len(self.discovery.sample) * len(searches)
        effort = {
            "scored": sum(_gather(self.discovery.scored)),
            "seconds": monotonic() - self._began,
        }
        self._record({f"search/{name}": value for name, value in effort.items()})
        self._record({"search/rules": len(self.model.rules)})
        if self.discovery.round:
            self._record({"search/cost": -sum(search.best_score for search in searches) / steps})
        if not self.discovery.active(self.trainer.max_epochs):
            self.trainer.should_stop = True

    def conclude(self) -> Conclusion:
        """Choose the final rules from the searches as they stand."""
        if self.conclusion is None:
            self.conclusion = _gather(conclude(self.discovery, self.refits))[0]
            self.model = self.conclusion.model
        return self.conclusion

    def validation_step(self, batch: int) -> None:
        if data := self.source.task.part("validation"):
            figures = measure(self.model, data, ranking=self.trainer.state.fn != "fit")
            self._record({f"val/{name}": value for name, value in figures.items()})

    def test_step(self, batch: int) -> None:
        simulation = self.source.task.simulation
        played = simulation.evaluate(partial(total, self.model.rules)) if simulation else {}
        figures = {f"test/{name}": value for name, value in played.items()}
        for split in ("test", "later"):
            if data := self.source.task.part(split):
                figures |= {f"{split}/{k}": v for k, v in measure(self.model, data).items()}
        if self.conclusion and (data := self.source.task.part("test")):
            if self.conclusion.given:
                given = measure(
                    Model(self.model.schema, self.conclusion.given), data, ranking=False
                )
                figures["test/given_rules_log_loss"] = given["log_loss"]
            if implied := [
                r["log_loss"] for r in self.conclusion.rewards.values() if "log_loss" in r
            ]:
                figures["test/reward_log_loss"] = float(np.mean(implied))
        self.model = replace(self.model, metrics=figures)
        self._record(figures)

    def _record(self, figures: dict[str, Any]) -> None:
        values = {name: float(value) for name, value in figures.items()}
        self.log_dict(values, on_step=False, on_epoch=True, batch_size=1)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["lfir"] = {
            "format_version": FORMAT,
            "model": self.model.to_json(),
            "search": self.discovery.state(),
            "vocabulary": vocabulary_state(self.source.task.vocabulary),
            "fingerprint": checkpoints.fingerprint(self.source.task.train),
        }

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        stored = checkpoint["lfir"]
        self.model = storage.from_json(stored["model"], "the checkpoint")
        if self.trainer.state.fn == "fit":
            self.discovery.restore(stored["search"])


def _gather(item: Any) -> list[Any]:
    if not distributed.is_available() or not distributed.is_initialized():
        return [item]
    items: list[Any] = [None] * distributed.get_world_size()
    distributed.all_gather_object(items, item)
    return items
