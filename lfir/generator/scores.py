"""How well literals, and chains of relations that end in one, go with a residual.

Every score is a z-score: the sum of the residual times a feature, over that sum's standard
deviation if the residual were noise. Axes: K residuals, S steps, N objects, R relations, F ends.
"""

import torch
from torch import Tensor

DEPTH = 3
"""The most relations in a chain."""
_FLOOR = 0.1  # Added to each variance, so that a handful of steps gives no large score.
_MOST_ENDS = 320
_MOST_PAIRS = 32
_CELLS_AT_ONCE = 200_000  # Few enough to stay in a processor's cache.


def _z(total: Tensor, variance: Tensor) -> Tensor:
    """Where a rare choice never came, the squared residuals are far below their variance. Ruling
    it out gains no more nats than the residuals add up to, and a gain is half a squared score."""
    return total / (torch.maximum(variance, total.abs() / 2) + _FLOOR).sqrt()


def literal_scores(residual: Tensor, truth: Tensor) -> Tensor:
    """(2, K, V, 3) for V literals (V, cells) and then their negations, given residuals (K, cells).

    The three figures are the literal's score; its score once the residual's mean is taken out,
    which is what it adds to the conditions around it; and the share of the variance under it.
    """
    squares = residual.square()
    inside, spread = (torch.cat([residual, squares]) @ truth.T).chunk(2)
    total = residual.sum(1, keepdim=True)
    whole = squares.sum(1, keepdim=True)
    rest = (whole - spread).clamp(min=0)
    share = spread / (whole + 1e-9)
    beyond = _z(inside - share * total, share * rest)
    holds = [_z(inside, spread), beyond, share]
    fails = [_z(total - inside, rest), -beyond, 1 - share]
    return torch.stack([torch.stack(holds, -1), torch.stack(fails, -1)])


def scale_scores(residual: Tensor, values: Tensor, taken: Tensor) -> Tensor:
    """(Q, 3) for Q standardised quantities (Q, S, cells), given a residual (S, cells).

    The figures are the sizes of the scores of a slope and of a bend, and the share of the slope's
    variance that the current rules leave. `taken` (S, K) is an orthonormal basis of those rules'
    gradients by step, and only what lies outside it counts: this is the outer-product form of the
    score test.
    """
    gradients = torch.cat([(x * residual).sum(-1) for x in (values, values.abs())])
    shared = gradients @ taken
    whole = gradients.square().sum(1)
    left = (whole - shared.square().sum(1)).clamp(min=0)
    scores = _z(gradients.sum(1) - shared @ taken.sum(0), left + 1e-3 * whole)
    slope, bend = scores.abs().chunk(2)
    return torch.stack([slope, bend, (left / (whole + _FLOOR))[: len(slope)]], -1)


def joined(residual: Tensor, first: Tensor) -> Tensor:
    """A residual (S, X, Y) as one on (..., S, Z, Y), shared out along relations (..., S, X, Z)."""
    sizes = residual.abs()
    level = residual.sum() / (sizes.sum() + 1e-9)
    return (first / first.sum(-1, True).clamp(min=1)).mT @ (residual - level * sizes)


class Chains:
    """Scores all chains of up to three relations that end in a literal.

    A quantifier is made linear: its value at an object is the mean of its body over that object's
    neighbours. So the residual can be pushed forward along two relations and the literals pulled
    back along one, and a single matrix product meets them in the middle.

    Args:
        relations: (R, S, N, N) truth values, from the first object to the second.
        literals: (U, S, N) those of the literals on one object.
        present: (S, N) 1 where the object exists.
    """

    def __init__(self, relations: Tensor, literals: Tensor, present: Tensor) -> None:
        count, steps, objects, _ = relations.shape
        degree = relations.sum(-1)
        means = relations / degree.clamp(min=1)[..., None]
        self.count = count
        self._links = means.permute(1, 3, 0, 2).reshape(steps, objects * count, objects)

        # What a chain's last relation can lead to: anything at all, an object of which a literal
        # holds, or one to which another relation leads as well.
        literals = literals - (literals.sum((1, 2)) / present.sum())[:, None, None]
        pulled = torch.einsum("rsxz,usz->ursx", means, literals).flatten(0, 1)
        pairs = _overlapping(relations)
        shared = [(means[a] * (relations[b] - usual)).sum(-1)[None] for a, b, usual in pairs]
        ends = torch.cat([degree / (1 + degree), *shared, pulled]).flatten(1)
        every = torch.arange(count, device=ends.device)
        last = torch.cat([every, every[[a for a, _, _ in pairs]], every.repeat(len(literals))])

        present = present.flatten()
        ends = (ends - (ends @ present / present.sum())[:, None]) * present
        sizes = (ends.square().sum(1) / present.sum()).sqrt()
        useful = sizes > 0.02
        useful[:count] = True
        kept = useful.nonzero()[:_MOST_ENDS, 0]
        self._ends = (ends[kept] / sizes[kept, None].clamp(min=0.02)).T.unflatten(0, (steps, -1))
        self._ends = self._ends.contiguous()  # (S, N, F)
        self._owned = (last[kept] == every[:, None]).float()  # (R, F)

    def scores(self, residuals: Tensor, depth: int) -> Tensor:
        """(K, R, 1 + 2 DEPTH) for residuals (K, S, N), by the relation that begins the chain.

        First comes the score of having neighbours. Then, for chains of 1, 2 and 3 relations, the
        largest score in size and the root mean square; or zeros for those longer than `depth`.
        """
        sizes = residuals.abs()
        level = residuals.sum((1, 2)) / (sizes.sum((1, 2)) + 1e-9)
        pushed = (residuals - level[:, None, None] * sizes).permute(1, 2, 0)  # (S, N, K)
        found = residuals.new_zeros(len(residuals), self.count, 1 + 2 * DEPTH)

        direct, *longer = self._meet(pushed, depth)
        found[..., 0] = direct[:, : self.count]
        found[..., 1] = (direct.abs()[:, None] * self._owned).amax(-1)
        found[..., 2] = (direct.square() @ self._owned.T / self._owned.sum(1)).sqrt()
        for length, scores in enumerate(longer, 2):
            scores = scores.view(-1, self.count, *direct.shape)  # (R or 1, R, K, F)
            found[..., 2 * length - 1] = scores.abs().amax((0, 3)).T
            found[..., 2 * length] = scores.square().mean((0, 3)).sqrt().T
        return found

    def _meet(self, residuals: Tensor, depth: int) -> list[Tensor]:
        """By length of chain, the scores (... R K, F) of residuals (S, N, K) with the ends."""
        widths = [residuals.shape[2] * self.count**length for length in range(depth)]
        sums = [residuals.new_zeros(width, self._ends.shape[2]) for width in widths]
        variances = [residuals.new_full((width, 1), _FLOOR) for width in widths]
        steps = max(_CELLS_AT_ONCE // (residuals.shape[1] * widths[-1]), 1)
        parts = (x.split(steps) for x in (residuals, self._links, self._ends))
        for pushed, links, ends in zip(*parts, strict=True):
            for length, width in enumerate(widths):
                pushed = (links @ pushed).view(len(links), -1, width) if length else pushed
                flat = pushed.flatten(0, 1)
                sums[length].addmm_(flat.T, ends.flatten(0, 1))
                variances[length] += flat.square().sum(0)[:, None]
        return [total / variance.sqrt() for total, variance in zip(sums, variances, strict=True)]


def _overlapping(relations: Tensor) -> list[tuple[int, int, Tensor]]:
    """Pairs of relations of which the second holds far more often where the first does.

    That is how a relation and its goal differ from two unrelated ones. Each pair comes with how
    often the second holds there.
    """
    flat = relations.flatten(1)
    both = flat @ flat.T
    given = both / both.diagonal()[:, None].clamp(min=1)
    excess = (given - 1.5 * flat.mean(1)) * (given < 0.98)
    best, index = excess.flatten().topk(min(_MOST_PAIRS, excess.numel()))
    pairs = (divmod(number, len(flat)) for number in index[best > 0].tolist())
    return [(first, second, given[first, second]) for first, second in pairs]
