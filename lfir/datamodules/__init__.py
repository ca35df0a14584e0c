"""One DataModule per source of demonstrations, each beside its format's reader.

A stored model uses the readers without Lightning, so a DataModule is imported when it is asked for.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lfir.datamodules.base import DemonstrationData as DemonstrationData
    from lfir.datamodules.events.module import EventsData as EventsData
    from lfir.datamodules.facts.module import FactsData as FactsData
    from lfir.datamodules.generated.module import GeneratedData as GeneratedData
    from lfir.datamodules.mimic.module import MimicData as MimicData
    from lfir.datamodules.pddl import PddlData as PddlData
    from lfir.datamodules.sepsis import IcuSepsisData as IcuSepsisData
    from lfir.datamodules.simulator import SimulatorData as SimulatorData
    from lfir.datamodules.table.module import TableData as TableData
    from lfir.datamodules.trajectories.module import TrajectoriesData as TrajectoriesData
    from lfir.datamodules.worlds import BlocksWorldData as BlocksWorldData
    from lfir.datamodules.worlds import PathData as PathData
    from lfir.datamodules.worlds import SortingData as SortingData
    from lfir.datamodules.worlds import TollRoadsData as TollRoadsData
    from lfir.planning.worlds.simulator import Simulator as Simulator

_MODULES = {
    "DemonstrationData": "lfir.datamodules.base",
    "EventsData": "lfir.datamodules.events.module",
    "FactsData": "lfir.datamodules.facts.module",
    "GeneratedData": "lfir.datamodules.generated.module",
    "MimicData": "lfir.datamodules.mimic.module",
    "PddlData": "lfir.datamodules.pddl",
    "IcuSepsisData": "lfir.datamodules.sepsis",
    "SimulatorData": "lfir.datamodules.simulator",
    "TableData": "lfir.datamodules.table.module",
    "TrajectoriesData": "lfir.datamodules.trajectories.module",
    "BlocksWorldData": "lfir.datamodules.worlds",
    "PathData": "lfir.datamodules.worlds",
    "SortingData": "lfir.datamodules.worlds",
    "TollRoadsData": "lfir.datamodules.worlds",
    "Simulator": "lfir.planning.worlds.simulator",
}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'lfir.datamodules' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)


def import_all() -> None:
    """Let the command line find each DataModule by its bare name."""
    for module in _MODULES.values():
        import_module(module)
