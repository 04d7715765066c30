"""A vocabulary's embeddings, which are also the weights of the softmax over it."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fisherline.arrays import Array

# On a CPU, scores for this many (position, word) pairs stay in cache.
_CHUNK_SCORES = {"cpu": 1 << 21, "cuda": 1 << 28}


class Words(nn.Module):
    """P(word | h) = softmax(E h + b), where row w of E, times sqrt(width), is also w's input vector."""

    def __init__(self, count: int, width: int, predicted: bool = False) -> None:
        super().__init__()
        self.table = nn.Embedding(count, width)
        self.bias = nn.Parameter(torch.zeros(count)) if predicted else None

    def forward(self, ids: Tensor) -> Tensor:
        return self.table(ids) * math.sqrt(self.table.embedding_dim)

    def start_from(self, tokens: Array) -> None:
        """Begin as the unigram model, which would otherwise take the first hundreds of steps to learn."""
        assert self.bias is not None
        logs = np.log(np.bincount(tokens, minlength=len(self.bias)) + 0.1)
        self.bias.data.copy_(torch.from_numpy(logs - logs.mean()))

    def start_at(self, vectors: Array) -> None:
        """A word whose vector is NaN keeps its random one."""
        given = torch.tensor(vectors, dtype=torch.float32)
        self.table.weight.data = torch.where(given.isnan(), self.table.weight.data, given)

    def log_probabilities(self, states: Tensor) -> Tensor:
        return torch.addmm(self.bias, states, self.table.weight.T).log_softmax(1)

    def scores(self, states: Tensor, targets: Tensor) -> Tensor:
        """The log probability of each target."""
        rows = _chunk_rows(self.table.weight)
        pairs = zip(states.split(rows), targets.split(rows), strict=True)
        return torch.cat([self.log_probabilities(part).gather(1, wanted[:, None])[:, 0] for part, wanted in pairs])

    def loss(self, states: Tensor, targets: Tensor, smoothing: float = 0.0) -> Tensor:
        """The summed log loss. In training, its gradient is that of targets with `smoothing` spread over all words."""
        if not self.training:
            return -self.scores(states, targets).sum()
        return _SoftmaxLoss.apply(states, self.table.weight, self.bias, targets, smoothing)


def _chunk_rows(weight: Tensor) -> int:
    return max(128, _CHUNK_SCORES[weight.device.type] // len(weight))


class _SoftmaxLoss(torch.autograd.Function):
    """Each chunk's scores turn into their own gradient in place, so the whole table of scores never exists."""

    @staticmethod
    def forward(context: Any, states: Tensor, weight: Tensor, bias: Tensor, targets: Tensor, smoothing: float) -> Any:
        rows = math.ceil(len(states) / math.ceil(len(states) / _chunk_rows(weight)))
        room, total = states.new_empty(rows, len(weight)), states.new_zeros(())
        of_states, of_weight, of_bias = torch.empty_like(states), torch.empty_like(weight), torch.zeros_like(bias)
        for start in range(0, len(states), rows):
            part, wanted = states[start : start + rows], targets[start : start + rows, None]
            shares = torch.addmm(bias, part, weight.T, out=room[: len(part)])
            torch.softmax(shares, 1, out=shares)
            right = shares.gather(1, wanted)
            total -= right.clamp(min=1e-30).log().sum()
            shares.scatter_(1, wanted, right - (1 - smoothing))
            if smoothing:
                shares -= smoothing / len(weight)
            torch.mm(shares, weight, out=of_states[start : start + rows])
            of_weight.addmm_(shares.T, part, beta=start > 0)
            of_bias += shares.sum(0)
        context.gradients = of_states, of_weight, of_bias
        return total

    @staticmethod
    def backward(context: Any, factor: Tensor) -> Any:
        gradients = context.__dict__.pop("gradients")
        return *(each.mul_(factor) for each in gradients), None, None
