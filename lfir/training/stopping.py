"""Lets `EarlyStopping` end the search for the policy without ending what must follow it."""

from lightning.pytorch import Trainer


class StopDeferral:
    """Catches the stop that `EarlyStopping` asks for, and lets `max_time` and others through.

    That callback decides after the learner's own hooks. Lightning ends no fit before `min_epochs`,
    so that limit is raised while it does.
    """

    def __init__(self) -> None:
        self._usual: tuple[int | None] | None = None

    def begin(self, trainer: Trainer) -> None:
        """Call it just before the callback may decide."""
        if trainer.early_stopping_callbacks and not trainer.should_stop and not self._usual:
            self._usual = (trainer.fit_loop.min_epochs,)
            trainer.fit_loop.min_epochs = trainer.current_epoch + 2

    def end(self, trainer: Trainer) -> bool:
        """Withdraw a stop that was asked for since `begin`, and say whether there was one."""
        if not self._usual:
            return False
        (trainer.fit_loop.min_epochs,) = self._usual
        self._usual = None
        asked = trainer.should_stop
        trainer.should_stop = False
        return asked
