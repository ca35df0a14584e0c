"""One DataModule per source of demonstrations."""

from lfir.datamodules.events import EventsData
from lfir.datamodules.facts import FactsData
from lfir.datamodules.mimic import MimicData
from lfir.datamodules.sepsis import IcuSepsisData
from lfir.datamodules.table import TableData
from lfir.datamodules.worlds import BlocksWorldData, PathData, SortingData, TollRoadsData

__all__ = [
    "BlocksWorldData",
    "EventsData",
    "FactsData",
    "IcuSepsisData",
    "MimicData",
    "PathData",
    "SortingData",
    "TableData",
    "TollRoadsData",
]
