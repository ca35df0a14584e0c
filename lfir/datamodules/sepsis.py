"""ICU-Sepsis (Choudhary, Gupta and Thomas, 2024): an MDP estimated from MIMIC-III."""

from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd

from lfir.datamodules.prepared import PreparedTable
from lfir.errors import InputError
from lfir.logic.packed import Array
from lfir.logic.states import States

_FEATURES = """
    gender mechvent max_dose_vaso re_admission age Weight_kg GCS HR SysBP MeanBP DiaBP RR Temp_C
    FiO2_1 Potassium Sodium Chloride Glucose Magnesium Calcium Hb WBC_count Platelets_count PTT PT
    Arterial_pH paO2 paCO2 Arterial_BE HCO3 Arterial_lactate SOFA SIRS Shock_Index PaO2_FiO2
    cumulated_balance SpO2 BUN Creatinine SGOT SGPT Total_bili INR input_total input_4hourly
    output_total output_4hourly
"""
_DEFINE_THE_ACTION = ["input_4hourly", "max_dose_vaso"]
_LIVING = 713  # The remaining states are death, survival and the end.
_ACTIONS = [f"fluid{fluid}_vaso{vaso}" for fluid in range(5) for vaso in range(5)]


class IcuSepsisData(PreparedTable):
    """Stays sampled from the clinicians' estimated policy. Features are standardised.

    An action is a pair of doses from 0 to 4. The heads `fluid` and `vaso` are about those.

    Args:
        stays: How many to sample.
        seed: For the sample. By default it follows `seed_everything`.
        admissible: Allow only the actions that the package has seen often enough in a state to
            know where they lead, and no treatment. The policy is renormalised over those.
    """

    def __init__(
        self, stays: int = 2000, seed: int | None = None, admissible: bool = False
    ) -> None:
        super().__init__(
            "",
            "stay",
            "action",
            "step",
            ignore=["step", "state"],
            legal="legal" if admissible else None,
            terminal="ends",
            state="state",
        )
        doses = dict(zip(_ACTIONS, np.ndindex(5, 5), strict=True))
        heads = enumerate(("fluid", "vaso"))
        levels = {head: {name: float(x[i]) for name, x in doses.items()} for i, head in heads}
        self.roles = replace(self.roles, levels=levels)
        self.admissible = admissible
        self.stays = stays
        self.seed = self.seed if seed is None else seed

    def make(self) -> pd.DataFrame:
        # Only the package's data is read; importing it would load two versions of gym.
        spec = find_spec("icu_sepsis")
        if spec is None or spec.origin is None:
            raise InputError("ICU-Sepsis needs its package. Run: pip install icu-sepsis")
        assets = Path(spec.origin).parent / "envs/assets"
        with np.load(assets / "dynamics.npz") as file:
            moves = file["tx_mat"]
            start = file["d_0"]
            policy = file["expert_policy"]
            centres = pd.DataFrame(
                file["state_cluster_centers"][:_LIVING], columns=_FEATURES.split()
            )
        self._centres = centres.drop(columns=_DEFINE_THE_ACTION).round(3)
        self._matrix = moves[:_LIVING, :, :_LIVING].transpose(1, 0, 2)
        known = np.ones((_LIVING, len(_ACTIONS)), bool)
        if self.admissible:
            lines = (assets / "admissible_actions.txt").read_text().splitlines()[1 : 1 + _LIVING]
            listed = [[*map(int, line.split())] for line in lines]
            known = np.array([np.isin(range(len(_ACTIONS)), some) for some in listed])
            legal = known | (np.arange(len(_ACTIONS)) == 0)
            policy = policy[:_LIVING] * legal
            policy /= policy.sum(1, keepdims=True)
        rng = np.random.default_rng(self.seed)
        rows = []
        for stay in range(self.stays):
            state = rng.choice(len(start), p=start)
            step = 0
            while state < _LIVING:
                action = rng.choice(len(_ACTIONS), p=policy[state])
                reached = rng.choice(len(start), p=moves[state, action])
                rows.append((stay, step, state, _ACTIONS[action], int(reached >= _LIVING)))
                state = reached
                step = step + 1
        steps = pd.DataFrame(rows, columns=["stay", "step", "state", "action", "ends"])
        frame = steps.join(self._centres, on="state")
        if self.admissible:
            names = np.array(["|".join(np.array(_ACTIONS)[row]) for row in legal])
            frame["legal"] = names[steps.state]
        if guessed := int((~known[:, 0]).sum()):
            frame.attrs["notes"] = [
                f"In {guessed} of {_LIVING} states {_ACTIONS[0]} is too rare for the package to "
                "know where it leads, so its transitions there are the other actions' mean."
            ]
        return frame

    def matrix(self) -> Array:
        offered = self.frame["legal" if self.admissible else "action"].unique()
        return self._matrix[np.isin(_ACTIONS, "|".join(offered).split("|"))]

    def state_rows(self) -> States:
        columns = {name: values.to_numpy() for name, values in self._centres.items()}
        return States.of_rows(columns, _LIVING)
