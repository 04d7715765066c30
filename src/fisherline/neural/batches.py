"""Sequences of token numbers, dealt into batches of like length so that little of the work is padding."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from fisherline.arrays import Array
from fisherline.rows.progress import tracked

# Without gradients a batch can be this large and still stay in cache.
SCORING_TOKENS = 4096


class Padded(NamedTuple):
    """`ids` is (sequences, longest), padded on the right with 0. `lengths` stays on the CPU."""

    ids: Tensor
    lengths: Tensor

    def inside(self) -> Tensor:
        return inside(self.lengths, self.ids.shape[1], self.ids.device)


def inside(lengths: Tensor, longest: int, device: torch.device) -> Tensor:
    """(sequences, longest): which positions are not padding."""
    return (torch.arange(longest) < lengths[:, None]).to(device)


@dataclass(frozen=True)
class Sequences:
    """Sequence i is `lengths[i]` of the `ids` from `starts[i]` on. Sequences may overlap."""

    ids: Array
    starts: Array
    lengths: Array

    @classmethod
    def of(cls, ids: Array, bounds: Array) -> "Sequences":
        return cls(ids, bounds[:-1], np.diff(bounds))

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: Array) -> "Sequences":
        return Sequences(self.ids, self.starts[rows], self.lengths[rows])

    def places(self) -> Array:
        """The position in `ids` of each token, sequence by sequence."""
        return np.repeat(self.starts - np.cumsum(self.lengths) + self.lengths, self.lengths) + np.arange(
            self.lengths.sum()
        )

    def tokens(self) -> Array:
        return self.ids[self.places()]

    def padded(self, device: torch.device) -> Padded:
        ids = np.zeros((len(self), self.lengths.max()), np.int64)
        ids[np.arange(ids.shape[1]) < self.lengths[:, None]] = self.tokens()
        return Padded(torch.from_numpy(ids).to(device), torch.tensor(self.lengths))


@dataclass(frozen=True)
class Examples:
    """The arguments of a network's `loss`, a row for each example: `sides` first, then `labels`.

    `counts` says how many terms of the loss each example stands for.
    """

    sides: tuple[Sequences, ...]
    counts: Array
    labels: tuple[Array, ...] = ()

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, rows: Array) -> "Examples":
        sides = tuple(side[rows] for side in self.sides)
        return Examples(sides, self.counts[rows], tuple(each[rows] for each in self.labels))

    def sizes(self) -> Array:
        return np.max([side.lengths for side in self.sides], axis=0)

    def batches(self, tokens: float, random: np.random.Generator | None = None) -> list[Array]:
        return length_batches(self.sizes(), tokens, random, self.sides[0].lengths - self.sides[-1].lengths)

    def tensors(self, device: torch.device) -> list[Any]:
        return [side.padded(device) for side in self.sides] + [torch.tensor(each).to(device) for each in self.labels]

    def checksum(self) -> int:
        total = 0
        for array in (*(part for side in self.sides for part in (side.tokens(), side.lengths)), *self.labels):
            total = zlib.crc32(np.ascontiguousarray(array).data, total)
        return total


def length_batches(
    sizes: Array, tokens: float, random: np.random.Generator | None = None, ties: Array | None = None
) -> list[Array]:
    """Rows of like size, with about `tokens` in each batch once padded.

    `random` shuffles the batches, and the rows that have the same size and `ties`. It never changes their number.
    """
    order = np.arange(len(sizes)) if random is None else random.permutation(len(sizes))
    order = order[np.lexsort((sizes[order],) if ties is None else (ties[order], sizes[order]))[::-1]]
    found, start = [], 0
    while start < len(order):
        # The longest come first, so a batch's first row sets its width.
        count = max(1, round(tokens / sizes[order[start]]))
        found.append(order[start : start + count])
        start += count
    return found if random is None else [found[at] for at in random.permutation(len(found))]


def scoring_batches(
    sequences: Sequences, device: torch.device, tokens: float = SCORING_TOKENS
) -> Iterator[tuple[Array, Padded]]:
    """The rows of each batch, and the batch."""
    batches = length_batches(sequences.lengths, tokens * (1 if device.type == "cpu" else 8))
    for rows in tracked(batches, "Scoring", len(batches)):
        yield rows, sequences[rows].padded(device)
