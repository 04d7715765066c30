"""Sequence to sequence: an encoder reads the source, and a decoder writes the target a subword at a time."""

import re
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from fisherline.arrays import Array
from fisherline.errors import DataWarning, InputError, RowError, counted
from fisherline.language.sentence_model import UNKNOWN
from fisherline.models.inputs import check_choice, check_number
from fisherline.models.text_vectorizer import as_texts
from fisherline.neural import needing_extra
from fisherline.neural.batches import SCORING_TOKENS, Examples, Sequences, scoring_batches
from fisherline.neural.beam_search import beam_search
from fisherline.neural.hardware import computing
from fisherline.neural.model import CheckpointPath, Defaults, NeuralModel, OnCheck
from fisherline.neural.networks import TranslatorNetwork
from fisherline.neural.subwords import Subwords, tidied

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from fisherline.analysis.summary import Summary

MAX_PIECES, MAX_BEAM = 512, 100
# SentencePiece makes no longer piece, so a sentence past the product is too long without being cut.
_LONGEST_PIECE = 16
_MOST_UNKNOWN = 0.2
_CHINESE = re.compile("[\u3400-\u9fff]")


class Alignment(NamedTuple):
    """`weights[i, j]` is the attention to `source[j]` while `target[i]` is written. Each row adds up to 1."""

    source: list[str]
    target: list[str]
    weights: Array


class Translator(NeuralModel):
    """Learns from pairs of raw sentences, in any languages.

    attention: without it, a recurrent decoder sees only the source's vector.
    pieces: the size of each language's subword vocabulary, which by default grows with the text.
    See docs/neural.md for the other arguments.
    """

    kind = "translator"
    title = "Translator"
    _saved = (*NeuralModel._saved, "subwords_", "stretch_", "diagnostics_")
    _network = TranslatorNetwork
    _defaults = Defaults(1, 0.2, 3e-3), Defaults(2, 0.1, 1.5e-3)

    attention: bool
    pieces: int | None
    subwords_: tuple[Subwords, Subwords]
    stretch_: float

    def __init__(
        self,
        encoder: str = "gru",
        *,
        attention: bool = True,
        pieces: int | None = None,
        width: int = 256,
        layers: int | None = None,
        heads: int = 4,
        dropout: float | None = None,
        batch_size: int = 64,
        learning_rate: float | None = None,
        epochs: float | None = None,
        patience: int = 2,
        time_budget: float | None = None,
        random_state: int | None = 0,
    ) -> None:
        self._keep_parameters(locals())

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("attention", self.attention, (True, False))
        if self.encoder == "transformer" and not self.attention:
            raise InputError("The Transformer is made of attention. Choose a recurrent encoder to go without.")
        if self.pieces is not None:
            check_number("pieces", self.pieces, 1, 250_000, whole=True)

    def fit(
        self,
        sources: Sequence[str],
        targets: Sequence[str] | None = None,
        held_out: tuple[Sequence[str], Sequence[str]] | None = None,
        *,
        checkpoint: CheckpointPath = None,
        on_check: OnCheck = None,
    ) -> Self:
        """Without `targets` it learns to copy, as an autoencoder. `held_out` is (sources, targets).

        A pair is left out, with a warning, if one side is empty or has over 512 pieces.
        """
        self._check_parameters()
        pairs = _Pairs(sources, sources if targets is None else targets, "pair")
        notes: list[str] = []
        source, target = (Subwords.fit(side, self.pieces) for side in pairs.sides)
        examples = pairs.examples(source, target, notes)
        if held_out is None:
            examples, checked = (examples[rows] for rows in self._divided(len(examples)))
        elif isinstance(held_out, tuple | list) and len(held_out) == 2:
            checked = _Pairs(*held_out, "held-out pair").examples(source, target, notes)
        else:
            raise InputError("held_out must be (sources, targets).")
        for note in notes:
            warnings.warn(note, DataWarning, stacklevel=2)
        network = self._new_network(len(source), len(target), int(self.attention))
        read, written = examples.sides
        network.words.start_from(Sequences(written.ids, written.starts + 1, written.lengths - 1).tokens())
        fitted = self._train(network, examples, checked, checkpoint, on_check)
        stretch = float(examples.counts.sum() / read.lengths.sum())
        self.__dict__.update(fitted, subwords_=(source, target), stretch_=stretch, diagnostics_=tuple(notes))
        return self

    def _read(self, sentences: Sequence[str]) -> Sequences:
        self._check_fitted()
        read = self.subwords_[0].encode([_short(each) for each in as_texts(sentences)])
        if len(long := np.flatnonzero(read.lengths > MAX_PIECES)):
            problem = f"the text has over {MAX_PIECES} subwords, which is the limit. Give each sentence by itself."
            raise RowError(int(long[0]), problem)
        if np.count_nonzero(read.ids == UNKNOWN) > _MOST_UNKNOWN * (len(read.ids) - len(read)):
            message = "Much of the text is in characters that training never saw. Is it in the source language?"
            warnings.warn(message, DataWarning, stacklevel=3)
        return read

    def translate(self, sentences: Sequence[str], *, beam: int = 5, length_penalty: float = 1.0) -> list[str]:
        """One translation for each sentence; an empty one stays empty. A higher penalty favours longer ones."""
        check_number("beam", beam, 1, MAX_BEAM, whole=True)
        check_number("length_penalty", length_penalty, 0, 4)
        read = self._read(sentences)
        filled, found = np.flatnonzero(read.lengths > 1), [""] * len(read)
        with computing():
            for rows, batch in scoring_batches(read[filled], self.network_.device, 2 * SCORING_TOKENS / beam):
                limits = (2 * self.stretch_ * batch.lengths + 10).clamp(max=MAX_PIECES).long()
                best = beam_search(self.network_, batch, limits, int(beam), length_penalty)
                for row, ids in zip(filled[rows].tolist(), best, strict=True):
                    found[row] = self.subwords_[1].decode(ids)
        return found

    def encode(self, sentences: Sequence[str]) -> Array:
        """A vector for each sentence. Without attention, it is all that the decoder knows of the sentence."""
        read = self._read(sentences)
        vectors = np.empty((len(read), self.network_.shape.width), np.float32)
        with computing():
            for rows, batch in scoring_batches(read, self.network_.device):
                vectors[rows] = self.network_.memory(batch).vector.cpu().numpy()
        return vectors

    def evaluate(self, sources: Sequence[str], references: Sequence[str], **search: Any) -> "Summary":
        """sacreBLEU's BLEU and chrF, with case. Pairs without a reference are left out. Keywords go to `translate`."""
        with needing_extra():
            from sacrebleu.metrics import BLEU, CHRF
        from fisherline.analysis.summary import Summary

        sources, references = _aligned(sources, references)
        known = [at for at, reference in enumerate(references) if reference.strip()]
        if not known:
            raise InputError("There is nothing to score: the references are empty.")
        found = self.translate([each if references[at].strip() else "" for at, each in enumerate(sources)], **search)
        found, wanted = [found[at] for at in known], [tidied(references[at]) for at in known]
        is_chinese = 2 * sum(bool(_CHINESE.search(each)) for each in wanted) > len(wanted)
        metric = BLEU(tokenize="zh" if is_chinese else "13a", force=True)
        bleu = metric.corpus_score(found, [wanted])
        facts = {"sentences": len(known), "bleu": bleu.score, "chrf": CHRF().corpus_score(found, [wanted]).score}
        facts |= {"length_ratio": bleu.ratio, "signature": str(metric.get_signature())}
        return Summary("Translations of held-out sentences", facts)

    def alignment(self, sentence: str, translation: str | None = None) -> Alignment:
        """Where the decoder looks while it writes `translation`, which by default is its own."""
        read, (source, target), network = self._read([sentence]), self.subwords_, self.network_
        if not network.decoder.attentions:
            raise InputError("This translator has no attention.")
        translation = _short(self.translate([sentence])[0] if translation is None else translation)
        written = target.encode([translation], opened=True)
        if written.lengths[0] > MAX_PIECES + 1:
            raise InputError(f"The translation has over {MAX_PIECES} subwords, which is the limit.")
        with computing():
            weights = network.attention(read.padded(network.device), written.padded(network.device))
        return Alignment(source.pieces(tidied(sentence)), target.pieces(translation), weights[0].cpu().numpy())

    def plot_attention(
        self, sentence: str, translation: str | None = None, *, ax: "Axes | None" = None, path: Any = None
    ) -> "Axes":
        """`alignment` as a picture, on `ax` or a new figure, and saved to `path` (.png or .svg) if given."""
        from fisherline.analysis.plots.attention import attention

        return attention(*self.alignment(sentence, translation), ax=ax, path=path)

    def summary(self) -> "Summary":
        self._check_fitted()
        source, target, attends = self.network_.sizes
        return self._summary(attention=bool(attends), source_pieces=source, target_pieces=target)

    def state(self) -> dict[str, Any]:
        return super().state() | {"subwords_": [side.to_array() for side in self.subwords_]}

    def restore(self, state: dict[str, Any]) -> None:
        source, target = map(Subwords.from_array, state["subwords_"])
        state = self._restored(state, len(source), len(target))
        is_blind = state["network_"].shape.encoder == "transformer" and not state["network_"].decoder.attentions
        if is_blind or not 0 < state["stretch_"] <= MAX_PIECES:
            raise ValueError("the translator's parts do not fit together")
        super().restore(state | {"subwords_": (source, target)})


def _short(sentence: str) -> str:
    """Tidied, and cut where it is already too long, so that refusing it takes no time."""
    return tidied(sentence)[: MAX_PIECES * _LONGEST_PIECE + 1]


def _aligned(sources: Sequence[str], targets: Sequence[str]) -> tuple[list[str], list[str]]:
    sources, targets = as_texts(sources), as_texts(targets)
    if len(sources) != len(targets):
        raise InputError(f"There are {counted(len(sources), 'source')} but {counted(len(targets), 'target')}.")
    return sources, targets


class _Pairs:
    """The pairs that have both sides. `rows` says where each was."""

    def __init__(self, sources: Sequence[str], targets: Sequence[str], noun: str) -> None:
        sides = [list(map(_short, side)) for side in _aligned(sources, targets)]
        filled = np.array([[bool(each) for each in side] for side in sides], bool)
        self.rows, self.halves = np.flatnonzero(filled.all(0)), np.flatnonzero(filled[0] != filled[1])
        if not len(self.rows):
            raise InputError(f"There is nothing to learn from: no {noun} has text on both sides.")
        self.sides, self.noun = [[side[row] for row in self.rows.tolist()] for side in sides], noun

    def examples(self, source: Subwords, target: Subwords, notes: list[str]) -> Examples:
        read, written = source.encode(self.sides[0]), target.encode(self.sides[1], opened=True)
        long = np.maximum(read.lengths, written.lengths - 1) > MAX_PIECES
        if long.all():
            raise InputError(f"Every {self.noun} has over {MAX_PIECES} subwords on one side. Cut them into sentences.")
        for rows, reason in ((self.halves, "an empty side"), (self.rows[long], f"over {MAX_PIECES} subwords")):
            if len(rows):
                notes.append(
                    f"Left out for {reason}: {counted(len(rows), self.noun)}; the first is number {rows[0] + 1:,}."
                )
        return Examples((read, written), written.lengths - 1)[np.flatnonzero(~long)]
