"""One DataModule per source of demonstrations."""

from lfir.datamodules.base import DemonstrationData
from lfir.datamodules.events import EventsData
from lfir.datamodules.facts import FactsData
from lfir.datamodules.generated import GeneratedData
from lfir.datamodules.mimic import MimicData
from lfir.datamodules.pddl import PddlData
from lfir.datamodules.sepsis import IcuSepsisData
from lfir.datamodules.simulator import SimulatorData
from lfir.datamodules.table import TableData
from lfir.datamodules.worlds import BlocksWorldData, PathData, SortingData, TollRoadsData
from lfir.sources.worlds.simulator import Simulator

__all__ = [
    "BlocksWorldData",
    "DemonstrationData",
    "EventsData",
    "FactsData",
    "GeneratedData",
    "IcuSepsisData",
    "MimicData",
    "PathData",
    "PddlData",
    "Simulator",
    "SimulatorData",
    "SortingData",
    "TableData",
    "TollRoadsData",
]
