"""The interchangeable encoders. Each maps (sequences, positions, width) to states of the same shape.

A causal stack sees only the past, and can go on from the `State` that an earlier call returned. Any other sees its
whole sequence but no padding. A stack with `attends` also looks at a `Memory` of another sequence.
"""

import math
from typing import NamedTuple, TypeAlias

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from fisherline.neural.batches import inside

# Tensors whose first axis is the sequences, so that a beam search can reorder them without knowing what they are.
State: TypeAlias = list[Tensor]

_CELLS = {"rnn": nn.RNN, "lstm": nn.LSTM, "gru": nn.GRU}
_FEED_FORWARD_WIDTHS = 2


class Shape(NamedTuple):
    encoder: str
    width: int
    layers: int
    heads: int
    dropout: float


class Memory(NamedTuple):
    """A source as the decoder sees it: one vector, and keys and values for each attention layer.

    If there is a list of `weights`, each layer adds its own to it.
    """

    vector: Tensor
    inside: Tensor
    keys_values: list[Tensor]
    weights: list[Tensor] | None = None

    def take(self, rows: Tensor) -> "Memory":
        return Memory(self.vector[rows], self.inside[rows], [each[rows] for each in self.keys_values])


class Dropout(nn.Module):
    """One mask for all positions of a sequence, drawn from the training loop's own generator.

    A mask for each position would cost a fifth of a layer's time on a CPU.
    """

    generator: torch.Generator | None = None

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def dropped(self, shape: tuple[int, ...], device: torch.device) -> Tensor:
        return torch.rand(shape, generator=self.generator, device=device) < self.rate

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or not self.rate:
            return x
        return x * (~self.dropped((len(x), 1, x.shape[-1]), x.device) / (1 - self.rate))


class Attention(nn.Module):
    """softmax(q k' / sqrt(d)) v in each head."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key_value = nn.Linear(width, width), nn.Linear(width, 2 * width)
        self.output = nn.Linear(width, width)

    def keys_values(self, x: Tensor) -> Tensor:
        """(sequences, 2, heads, positions, d)."""
        return self.key_value(x).unflatten(-1, (2, self.heads, -1)).permute(0, 2, 3, 1, 4)

    def _queries(self, x: Tensor, count: int) -> Tensor:
        """The beams of one source become so many more positions, so that its keys are not copied for each."""
        return self.query(x).reshape(count, -1, self.heads, x.shape[-1] // self.heads).transpose(1, 2)

    def forward(self, x: Tensor, keys_values: Tensor, allowed: Tensor | None) -> Tensor:
        queries = self._queries(x, len(keys_values))
        mixed = functional.scaled_dot_product_attention(queries, *keys_values.unbind(1), allowed)
        return self.output(mixed.transpose(1, 2).reshape(x.shape))

    def recall(self, x: Tensor, memory: Memory, layer: int) -> Tensor:
        seen = memory.keys_values[layer]
        if memory.weights is not None:
            scores = self._queries(x, len(seen)) @ seen[:, 0].transpose(2, 3) / math.sqrt(seen.shape[-1])
            memory.weights.append(scores.masked_fill(~memory.inside, -math.inf).softmax(-1).mean(1))
        return self(x, seen, memory.inside)


class Recurrent(nn.Module):
    """h_t = cell(x_t, h_(t-1)), in both directions unless causal. A decoder adds a view of its source to h_t."""

    def __init__(self, shape: Shape, causal: bool, attends: bool = False) -> None:
        super().__init__()
        self.causal, size = causal, shape.width if causal else shape.width // 2
        self.cells = nn.ModuleList(
            _CELLS[shape.encoder](shape.width, size, batch_first=True, bidirectional=not causal)
            for _ in range(shape.layers)
        )
        self.attentions = nn.ModuleList([Attention(shape.width, 1)] if attends else [])
        self.dropout, self.norm = Dropout(shape.dropout), nn.LayerNorm(shape.width)

    def forward(
        self, x: Tensor, lengths: Tensor | None = None, state: State | None = None, memory: Memory | None = None
    ) -> tuple[Tensor, State]:
        carried: State = []
        vector = None if memory is None else memory.vector.repeat_interleave(len(x) // len(memory.vector), 0)
        for depth, cell in enumerate(self.cells):
            parts = 1 + isinstance(cell, nn.LSTM)
            first = state[depth * parts : (depth + 1) * parts] if state else [] if vector is None else [vector] * parts
            output, last = _run(cell, self.dropout(x), None if self.causal else lengths, first)
            x, carried = x + output if depth else output, carried + last
        if vector is not None:
            x = x + (self.attentions[0].recall(x, memory, 0) if self.attentions else vector[:, None])
        return self.norm(x), carried

    def vector(self, states: Tensor, lengths: Tensor, state: State) -> Tensor:
        """The top layer's last state in each direction."""
        return state[-1 - isinstance(self.cells[0], nn.LSTM)]


def _run(cell: nn.Module, x: Tensor, lengths: Tensor | None, first: State) -> tuple[Tensor, State]:
    """One layer, whose state is taken and given as (sequences, width)."""
    start = tuple(each[None].contiguous() for each in first)
    start = start[0] if len(start) == 1 else start or None  # type: ignore[assignment]
    if lengths is None or lengths.min() == x.shape[1]:
        output, last = cell(x, start)
    else:
        output, last = cell(pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False), start)
        output = pad_packed_sequence(output, batch_first=True, total_length=x.shape[1])[0]
    return output, [each.transpose(0, 1).flatten(1) for each in (last if isinstance(last, tuple) else [last])]


class Transformer(nn.Module):
    """Blocks of x + f(norm(x)), where f is self-attention, attention to the source, and a two-layer network."""

    def __init__(self, shape: Shape, causal: bool, attends: bool = False) -> None:
        super().__init__()
        width, inner, depths = shape.width, _FEED_FORWARD_WIDTHS * shape.width, range(shape.layers)
        self.causal = causal
        self.self_attentions = nn.ModuleList(Attention(width, shape.heads) for _ in depths)
        self.attentions = nn.ModuleList(Attention(width, shape.heads) for _ in depths if attends)
        self.feed_forwards = nn.ModuleList(
            nn.Sequential(nn.Linear(width, inner), nn.ReLU(), nn.Linear(inner, width)) for _ in depths
        )
        self.norms = nn.ModuleList(nn.ModuleList(nn.LayerNorm(width) for _ in range(2 + attends)) for _ in depths)
        self.dropout, self.norm = Dropout(shape.dropout), nn.LayerNorm(width)

    def forward(
        self, x: Tensor, lengths: Tensor | None = None, state: State | None = None, memory: Memory | None = None
    ) -> tuple[Tensor, State]:
        past = state[0].shape[3] if state else 0
        places = torch.arange(past + x.shape[1], device=x.device)
        if self.causal:
            allowed = places <= places[past:, None]
        else:
            allowed = None if lengths is None else inside(lengths, x.shape[1], x.device)[:, None, None]
        x, carried = self.dropout(x + sinusoids(places[past:], x.shape[2])), []
        for depth, (attend, norms) in enumerate(zip(self.self_attentions, self.norms, strict=True)):
            seen = attend.keys_values(normed := norms[0](x))
            carried.append(torch.cat([state[depth], seen], 3) if state else seen)
            x = x + self.dropout(attend(normed, carried[-1], allowed))
            if memory is not None:
                x = x + self.dropout(self.attentions[depth].recall(norms[1](x), memory, depth))
            x = x + self.dropout(self.feed_forwards[depth](norms[-1](x)))
        return self.norm(x), carried

    def vector(self, states: Tensor, lengths: Tensor, state: State) -> Tensor:
        """The mean state."""
        shares = inside(lengths, states.shape[1], states.device) / lengths.to(states.device)[:, None]
        return (shares[:, None] @ states)[:, 0]


def sinusoids(places: Tensor, width: int) -> Tensor:
    """sin and cos, in turn, of place / 10000^(2i / width)."""
    angles = places[:, None] * 1e4 ** (-torch.arange(0, width, 2, device=places.device) / width)
    return torch.stack([angles.sin(), angles.cos()], 2).flatten(1)


def stack(shape: Shape, causal: bool, attends: bool = False) -> Recurrent | Transformer:
    return (Transformer if shape.encoder == "transformer" else Recurrent)(shape, causal, attends)
