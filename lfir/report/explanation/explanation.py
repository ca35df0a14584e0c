"""What `Model.explain` returns."""

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, field

from lfir.report.explanation.page import render_episode
from lfir.report.explanation.steps import Choice, Contribution, ExplainedStep

_PERSONAL = (
    "The weights are this person's, as far as their earlier choices tell, in earlier episodes too. "
    "The last line under each action allows for the doubt that remains about them."
)


@dataclass(frozen=True, repr=False)
class Explanation:
    """Decisions, and the generator's trees for them with the log-likelihood that each adds."""

    title: str
    steps: list[ExplainedStep]
    trees: list[tuple[str, float]]
    definitions: list[str]
    short: Mapping[str, str] = field(default_factory=dict)

    def worded(self, rule: str) -> str:
        """A rule's text as it is shown."""
        return self.short.get(rule, rule)

    @property
    def note(self) -> str:
        """How to read the weights, if people differ."""
        return _PERSONAL if any(step.weights for step in self.steps) else ""

    def to_html(self) -> str:
        """A self-contained page. Unlike the report, it shows individual rows."""
        return render_episode(self.steps, explanation=self)

    def __repr__(self) -> str:
        def added(contributions: list[Contribution]) -> list[str]:
            lines = []
            for part in contributions:
                lines.append(f"    {part.amount:+6.2f}  {self.worded(part.rule)}")
                lines += [f"              {fact}" for fact in part.because]
            return lines

        def told(label: str, choice: Choice) -> list[str]:
            heading = f"  {label} {choice.action}, probability {choice.probability:.3g}"
            return [heading, *added(choice.contributions)]

        lines = [self.title, *textwrap.wrap(self.note, 100), *self.definitions]
        last = None
        for step in self.steps:
            if (step.episode, step.step) != last:
                time = f", time {step.time}" if step.time else ""
                lines += ["", f"Episode {step.episode}, step {step.step}{time}"]
                if step.weights:
                    person = ", ".join(f"{name} {x:.2f}" for name, x in step.person.items())
                    lines.append(f"  So far: {person}." * bool(person) + "  This person's weights:")
                    lines += [
                        f"    {x:+6.3g}  {self.worded(rule)}" for rule, x in step.weights.items()
                    ]
            last = step.episode, step.step
            lines += told("Taken:", step.taken)
            lines += told("Runner-up:", step.runner_up) if step.runner_up else []
            for score in step.scores:
                lines += [f"  {score.head}: {score.meaning}", *added(score.contributions)]
            lines += [f"  Expected: {step.expected}"] * bool(step.expected)
        if self.trees:
            lines += [
                "",
                "The generator's best trees for these steps, with the nats that each explains:",
            ]
            lines += [f"  {gain:6.2f}  {text}" for text, gain in self.trees]
        return "\n".join(lines)
