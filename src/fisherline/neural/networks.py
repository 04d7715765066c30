"""The three networks. Each has a `loss` on a batch of its examples: a sum, not a mean."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from fisherline.arrays import Array
from fisherline.language.sentence_model import UNKNOWN
from fisherline.neural.batches import Padded, inside
from fisherline.neural.layers import Dropout, Memory, Shape, State, stack
from fisherline.neural.softmax import Words

# The most tokens that a classifier's encoder or a language model sees at once.
WINDOW = 256
SMOOTHING = 0.1
_WORD_DROPOUT = 0.1


class Network(nn.Module):
    """Built from a `Shape` and a few whole numbers, which the model file keeps."""

    def __init__(self, shape: Shape, *sizes: int) -> None:
        super().__init__()
        self.shape, self.sizes, self.dropout = shape, sizes, Dropout(shape.dropout)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def randomise(self, seed: int) -> None:
        """From a generator of its own, so that other threads cannot change what a seed gives."""
        generator = torch.Generator().manual_seed(seed)
        for module in self.modules():
            for name, weights in module.named_parameters(recurse=False):
                if weights.ndim == 1:
                    nn.init.constant_(weights, isinstance(module, nn.LayerNorm) and name == "weight")
                else:
                    spread = 0.5 if isinstance(module, nn.Embedding) else 0.6
                    nn.init.normal_(weights, std=spread / math.sqrt(weights.shape[1]), generator=generator)

    def loss(self, *batch: Any) -> Tensor:
        raise NotImplementedError


class ClassifierNetwork(Network):
    """A linear rule on the largest value that each of the encoder's features takes in the text."""

    def __init__(self, shape: Shape, words: int, classes: int) -> None:
        super().__init__(shape, words, classes)
        self.words, self.word_dropout = Words(words, shape.width), Dropout(_WORD_DROPOUT)
        self.encoder, self.output = stack(shape, causal=False), nn.Linear(shape.width, classes)

    def add_words(self, vectors: Array) -> None:
        """Words that training never met, and so need take no part in it."""
        table = self.words.table.weight.data
        table = torch.cat([table, table.new_tensor(vectors).expand(-1, table.shape[1])])
        self.words.table, self.sizes = nn.Embedding.from_pretrained(table), (len(table), *self.sizes[1:])

    def pooled(self, text: Padded) -> tuple[Tensor, Tensor]:
        """The features, and the position at which each peaks. A long text is encoded a window at a time."""
        ids, count = text.ids, -(-text.ids.shape[1] // WINDOW)
        if self.training:
            ids = ids.masked_fill(self.word_dropout.dropped(ids.shape, ids.device), UNKNOWN)
        lengths = text.lengths
        if count > 1:
            ids = functional.pad(ids, (0, count * WINDOW - ids.shape[1])).view(-1, WINDOW)
            lengths = (lengths[:, None] - WINDOW * torch.arange(count)).flatten().clamp(1, WINDOW)
        states = self.encoder(self.words(ids), lengths)[0].reshape(len(text.ids), -1, self.shape.width)
        return states.masked_fill(~inside(text.lengths, states.shape[1], ids.device)[..., None], -math.inf).max(1)

    def scores(self, text: Padded) -> Tensor:
        return self.output(self.dropout(self.pooled(text)[0][:, None])[:, 0])

    def loss(self, text: Padded, codes: Tensor, weights: Tensor) -> Tensor:
        """Held out, one loss for each of many temperatures, since the fit will be calibrated afterwards."""
        scores = self.scores(text)
        if self.training:
            return weights @ functional.cross_entropy(scores, codes, reduction="none", label_smoothing=SMOOTHING)
        logs = (scores * torch.logspace(-1.5, 1.5, 25, 2, device=scores.device)[:, None, None]).log_softmax(2)
        return -logs[:, torch.arange(len(codes)), codes] @ weights


def predicted(states: Tensor, sentence: Padded) -> tuple[Tensor, Tensor]:
    """The states that have a next token, and those tokens."""
    targets = sentence.ids[:, 1:]
    if sentence.lengths.min() == sentence.ids.shape[1]:
        return states.flatten(0, 1), targets.flatten()
    places = inside(sentence.lengths - 1, targets.shape[1], "cpu").flatten().nonzero()[:, 0].to(states.device)
    return states.flatten(0, 1).index_select(0, places), targets.flatten()[places]


class LanguageNetwork(Network):
    def __init__(self, shape: Shape, words: int) -> None:
        super().__init__(shape, words)
        self.words, self.decoder = Words(words, shape.width, predicted=True), stack(shape, causal=True)

    def states(self, ids: Tensor, state: State | None = None) -> tuple[Tensor, State]:
        states, state = self.decoder(self.words(ids), state=state)
        return self.dropout(states), state

    def loss(self, sentence: Padded) -> Tensor:
        return self.words.loss(*predicted(self.states(sentence.ids[:, :-1])[0], sentence))


class TranslatorNetwork(Network):
    def __init__(self, shape: Shape, source_words: int, words: int, attends: int) -> None:
        super().__init__(shape, source_words, words, attends)
        self.source_words, self.words = Words(source_words, shape.width), Words(words, shape.width, predicted=True)
        self.encoder, self.decoder = stack(shape, causal=False), stack(shape, causal=True, attends=bool(attends))

    def memory(self, source: Padded) -> Memory:
        inputs = self.source_words(source.ids)
        states, last = self.encoder(inputs, source.lengths)
        # A recurrent state blurs its own word, which is what attention most needs.
        seen = states if self.shape.encoder == "transformer" else self.dropout(states + inputs)
        keys_values = [attention.keys_values(seen) for attention in self.decoder.attentions]
        return Memory(self.encoder.vector(states, source.lengths, last), source.inside()[:, None, None], keys_values)

    def states(self, ids: Tensor, memory: Memory, state: State | None = None) -> tuple[Tensor, State]:
        states, state = self.decoder(self.words(ids), state=state, memory=memory)
        return self.dropout(states), state

    def loss(self, source: Padded, target: Padded) -> Tensor:
        return self.words.loss(*predicted(self.states(target.ids[:, :-1], self.memory(source))[0], target), SMOOTHING)

    def attention(self, source: Padded, target: Padded) -> Tensor:
        """(sentences, target positions, source positions), averaged over the heads and layers."""
        memory = self.memory(source)._replace(weights=[])
        self.states(target.ids[:, :-1], memory)
        return torch.stack(memory.weights).mean(0)
