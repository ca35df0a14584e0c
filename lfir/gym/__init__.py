"""Records, plays and rewards in Gymnasium environments. It needs the extra `lfir[gym]`."""

from lfir.gym.playing import play, record
from lfir.gym.policy import Policy
from lfir.gym.wrappers import AddReward

__all__ = ["AddReward", "Policy", "play", "record"]
