"""The probability of a sentence, with each word depending on all before it through a network's state."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch

from fisherline.arrays import Array
from fisherline.language.ngram.counting import numbered
from fisherline.language.sentence_model import (
    MARKERS,
    START,
    UNITS,
    Sentence,
    SentenceModel,
    held_out_ids,
    marked_vocabulary,
)
from fisherline.models.inputs import check_choice
from fisherline.neural.batches import Examples, Sequences, scoring_batches
from fisherline.neural.hardware import computing
from fisherline.neural.model import CheckpointPath, Defaults, NeuralModel, OnCheck
from fisherline.neural.networks import WINDOW, LanguageNetwork, predicted
from fisherline.neural.words import check_limits, commonest

if TYPE_CHECKING:
    from fisherline.analysis.summary import Summary

# In a long sentence, every word is scored after at least WINDOW - _STRIDE others.
_STRIDE = WINDOW // 2


class LanguageModel(NeuralModel, SentenceModel):
    """Takes sentences, and scores and samples them, as `NgramModel` does.

    Words seen under `min_count` times, or past the commonest `max_words`, become <unk>.
    See docs/neural.md for the other arguments.
    """

    kind = "neural-lm"
    title = "Neural language model"
    _saved = (*NeuralModel._saved, "vocabulary_")
    _network = LanguageNetwork
    _defaults = Defaults(1, 0.25, 3e-3), Defaults(2, 0.15, 1.5e-3)

    min_count: int
    max_words: int

    def __init__(
        self,
        encoder: str = "lstm",
        *,
        unit: str = "word",
        min_count: int = 2,
        max_words: int = 30_000,
        width: int = 256,
        layers: int | None = None,
        heads: int = 4,
        dropout: float | None = None,
        batch_size: int = 32,
        learning_rate: float | None = None,
        epochs: float | None = None,
        patience: int = 2,
        time_budget: float | None = None,
        random_state: int | None = 0,
    ) -> None:
        self._keep_parameters(locals())

    def fit(
        self,
        sentences: Iterable[Sentence],
        held_out: Iterable[Sentence] | None = None,
        *,
        checkpoint: CheckpointPath = None,
        on_check: OnCheck = None,
    ) -> Self:
        """Empty sentences are left out. Without `held_out`, a twentieth of the text decides when to stop."""
        self._check_parameters()
        check_choice("unit", self.unit, UNITS)
        check_limits(self.min_count, self.max_words)
        vocabulary, ids = numbered(sentences, self.unit, 1)
        kept, numbers = commonest(np.bincount(ids, minlength=len(vocabulary)), self.min_count, self.max_words)
        vocabulary, ids = vocabulary.take(kept), numbers[ids]
        examples = _examples(ids)
        if held_out is None:
            examples, checked = (examples[rows] for rows in self._divided(len(examples)))
        else:
            checked = _examples(held_out_ids(held_out, vocabulary, self.unit))
        network = self._new_network(len(vocabulary))
        network.words.start_from(ids[ids != START])
        self.__dict__.update(self._train(network, examples, checked, checkpoint, on_check), vocabulary_=vocabulary)
        return self

    def _in_batches(self, function: Callable[[Sequence[Sentence]], Array], chunk: list[Sentence]) -> Iterable[Array]:
        """PyTorch has its own threads, and the more sentences it gets, the more alike in length its batches are."""
        return [function(chunk)]

    def _scores(self, ids: Array) -> Array:
        windows, is_first = _windows(ids, _STRIDE)
        scores, network = np.zeros(len(ids), np.float32), self.network_
        with computing():
            for rows, batch in scoring_batches(windows, network.device):
                states, targets = predicted(network.states(batch.ids[:, :-1])[0], batch)
                part = windows[rows]
                places = Sequences(ids, part.starts + 1, part.lengths - 1).places()
                # The opening of a later window has been scored by the one before.
                new = places > np.repeat(part.starts + ~is_first[rows] * (WINDOW - _STRIDE), part.lengths - 1)
                wanted = torch.from_numpy(new).to(network.device)
                scores[places[new]] = network.words.scores(states[wanted], targets[wanted]).cpu().numpy()
        return scores

    def _next_probabilities(self, history: Array) -> Array:
        return self._continuing()(history)

    def _continuing(self) -> Callable[[Array], Array]:
        network, state, seen = self.network_, None, 0

        def next_probabilities(history: Array) -> Array:
            nonlocal state, seen
            first = max(0, -(-(len(history) - WINDOW) // _STRIDE)) * _STRIDE
            if state is None or (first and len(history) - first == WINDOW - _STRIDE + 1):
                state, seen = None, first
            with computing():
                ids = torch.tensor(history[None, seen:], dtype=torch.int64, device=network.device)
                (states, state), seen = network.states(ids, state), len(history)
                return network.words.log_probabilities(states[:, -1])[0].double().softmax(0).cpu().numpy()

        return next_probabilities

    def summary(self) -> "Summary":
        self._check_fitted()
        return self._summary(unit=self.unit, distinct_tokens=len(self.vocabulary_) - len(MARKERS))

    def state(self) -> dict[str, Any]:
        return super().state() | {"vocabulary_": self.vocabulary_.to_arrays()}

    def restore(self, state: dict[str, Any]) -> None:
        check_choice("unit", self.unit, UNITS)
        vocabulary = marked_vocabulary(state["vocabulary_"])
        super().restore(self._restored(state, len(vocabulary)) | {"vocabulary_": vocabulary})


def _windows(ids: Array, stride: int) -> tuple[Sequences, Array]:
    """Framed sentences cut into runs of at most WINDOW predictions, and whether each run opens its sentence."""
    starts = np.flatnonzero(ids == START)
    lengths = np.diff(starts, append=len(ids))
    counts = 1 + np.maximum(0, -(-(lengths - 1 - WINDOW) // stride))
    offsets = (np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)) * stride
    sizes = np.minimum(np.repeat(lengths, counts) - offsets, WINDOW + 1)
    return Sequences(ids, np.repeat(starts, counts) + offsets, sizes), offsets == 0


def _examples(ids: Array) -> Examples:
    windows = _windows(ids, WINDOW)[0]
    return Examples((windows,), windows.lengths - 1)
