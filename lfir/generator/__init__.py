"""The Transformer that writes logic trees, and its swappable parts."""

from lfir.generator.ast_readers import GruAstReader, TreeAstReader
from lfir.generator.checks import check_backbone, check_causal
from lfir.generator.contracts import AstReader, Cache, Decoder, Nodes, Tokens, TrajectoryReader
from lfir.generator.decoders import MlpDecoder, PathDecoder
from lfir.generator.trajectory_readers import GatedReader, GruReader, TransformerReader

__all__ = [
    "AstReader",
    "Cache",
    "Decoder",
    "GatedReader",
    "GruAstReader",
    "GruReader",
    "MlpDecoder",
    "Nodes",
    "PathDecoder",
    "Tokens",
    "TrajectoryReader",
    "TransformerReader",
    "TreeAstReader",
    "check_backbone",
    "check_causal",
]
