"""Text classification: an encoder turns each text into features, and a linear rule classifies those."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fisherline.arrays import Array
from fisherline.errors import InputError, RowError
from fisherline.language.sentence_model import MARKERS, UNKNOWN, marked_vocabulary
from fisherline.models.learner import ClassLearner, of_several_classes
from fisherline.models.text_vectorizer import as_texts, training_texts
from fisherline.models.training import Training, class_training
from fisherline.neural.batches import Examples, Sequences, scoring_batches
from fisherline.neural.hardware import computing
from fisherline.neural.model import CheckpointPath, Defaults, NeuralModel, OnCheck
from fisherline.neural.networks import ClassifierNetwork
from fisherline.neural.words import check_limits, commonest, starting_vectors
from fisherline.rules.apply import Output, apply_rule
from fisherline.rules.linear import LinearRule
from fisherline.rules.rule import Rule
from fisherline.solvers.findings import Finding
from fisherline.solvers.sharpness import fit_sharpness
from fisherline.tables.encoding import Encoded
from fisherline.text.corpus import Corpus
from fisherline.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    import polars as pl

    from fisherline.analysis.summary import Summary

MAX_TOKENS = 100_000


@dataclass(slots=True, kw_only=True)
class SequenceTraining(Training):
    """`rows` holds only the classes and weights."""

    corpus: Corpus
    checkpoint: CheckpointPath = None
    on_check: OnCheck = None


class SequenceModel(NeuralModel, ClassLearner):
    """Classifies raw texts in Chinese, English or any mixture, with calibrated probabilities.

    vectors: `WordVectors`, from which the embeddings start.
    Words seen under `min_count` times and without a vector, or past `max_words`, are unknown.
    See docs/neural.md for the other arguments.
    """

    kind = "sequence-classifier"
    title = "Neural text classifier"
    _saved = (*ClassLearner._saved, *NeuralModel._saved, "vocabulary_")
    _network = ClassifierNetwork
    _defaults = Defaults(1, 0.3, 3e-3), Defaults(2, 0.1, 1e-3)
    _held_out_share = 0.1
    # Every fold is a whole training run.
    usual_folds = 3

    vectors: Any
    min_count: int
    max_words: int
    vocabulary_: Vocabulary

    def __init__(
        self,
        encoder: str = "gru",
        *,
        vectors: Any = None,
        min_count: int = 2,
        max_words: int = 50_000,
        width: int = 128,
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

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_limits(self.min_count, self.max_words)

    def fit(  # type: ignore[override]
        self, X: Any, y: Any, sample_weight: Any = None, *, checkpoint: CheckpointPath = None, on_check: OnCheck = None
    ) -> Self:
        """X is a sequence of strings. A tenth of them decides when to stop, and calibrates the probabilities."""
        training = self.prepare(X, y, sample_weight)
        training.checkpoint, training.on_check = checkpoint, on_check
        return self.fit_training(training)

    def prepare(self, X: Any, y: Any, sample_weight: Any = None, schema: Any = None) -> SequenceTraining:
        texts, weights = training_texts(X, sample_weight)
        plain = class_training((np.zeros((len(texts), 1)), weights, None, ()), y, type(self).__name__)
        of_several_classes(plain)
        return SequenceTraining(plain.rows, plain.classes, None, plain.target, corpus=_corpus(texts))

    def _learn(self, training: Any) -> tuple[dict[str, Any], list[Finding]]:
        whole, corpus = training.rows.collect(), training.corpus
        rows = np.flatnonzero(whole.weights)
        trained, held = (rows[part] for part in self._divided(len(rows), whole.y[rows]))
        vocabulary, vectors, learnt = self._vocabulary(corpus, rows)
        weights = (whole.weights / whole.weights[rows].mean()).astype(np.float32)
        texts = _numbered(corpus, vocabulary.take(np.arange(learnt)))
        examples = Examples((texts,), weights, (whole.y.astype(np.int64), weights))
        network = self._new_network(learnt, len(training.classes))
        network.words.start_at(vectors[:learnt])
        fitted = self._train(network, examples[trained], examples[held], training.checkpoint, training.on_check)
        network.add_words(vectors[learnt:])
        slopes, intercept = (each.detach().double().cpu().numpy() for each in network.output.parameters())
        if len(held) < len(rows):
            scores = _pooled(network, _numbered(corpus, vocabulary)[held])[0] @ slopes.T + intercept
            sharpness = fit_sharpness(scores, whole.y[held], weights[held].astype(float), 1.0)
            slopes, intercept = sharpness * slopes, sharpness * intercept
        return fitted | {
            "rule_": LinearRule.of_classes(slopes - slopes.mean(axis=0), intercept - intercept.mean()),
            "vocabulary_": vocabulary,
            "class_count_": np.bincount(whole.y, whole.weights, len(training.classes)),
        }, []

    def _vocabulary(self, corpus: Corpus, rows: Array) -> tuple[Vocabulary, Array, int]:
        """The words, their starting vectors (NaN for none), and how many are in the texts and so are trained.

        Their order depends on these rows alone, so that a text of weight 0 changes nothing.
        """
        tokens = Sequences.of(corpus.ids, corpus.bounds)[rows].tokens()
        words, ids = Vocabulary.of(MARKERS).extended(corpus.words.strings.take(tokens))
        counts = np.bincount(ids, minlength=len(words))
        if self.vectors is None:
            words = words.take(commonest(counts, self.min_count, self.max_words)[0])
            return words, np.full((len(words), 1), np.nan), len(words)
        known, vectors = starting_vectors(self.vectors, self.width, self.max_words)
        has_vector = known.lookup(words.strings) >= 0
        if not has_vector.any():
            raise InputError("None of the texts' words has a vector. Are the vectors of another language?")
        words = words.take(commonest(counts + self.min_count * has_vector, self.min_count, self.max_words)[0])
        every = words.extended(known.strings)[0]
        every = every.take(np.arange(min(len(every), self.max_words + len(MARKERS))))
        return every, np.r_[vectors, np.full((1, self.width), np.nan)][known.lookup(every.strings)], len(words)

    def out_of_fold_scores(self, training: Any, folds: Sequence[Array]) -> Array:
        """Each text's scores from a fit without its fold."""
        count = len(training.classes)
        scores = np.zeros((len(training.corpus), count if count > 2 else 1))
        for fold in folds:
            fitted = self._learn(training.without(fold))[0]
            features = _pooled(fitted["network_"], _numbered(training.corpus, fitted["vocabulary_"])[fold])[0]
            scores[fold] = fitted["rule_"].scores(features)
        return scores

    def encode(self, X: Any) -> Array:
        """The features of each text, to which the linear rule is applied."""
        self._check_fitted()
        return _pooled(self.network_, _numbered(_corpus(as_texts(X)), self.vocabulary_))[0]

    def _encode(self, X: Any) -> Encoded:
        return X if isinstance(X, Encoded) else Encoded(self.encode(X), [])

    def _apply(self, X: Any, output: Output, labels: Array | None = None, rule: Rule | None = None) -> Array:
        features = self._encode(X).X
        return apply_rule(rule or self.rule_, features, output, labels)

    def explain(self, X: Any, toward: Any = None) -> "pl.DataFrame":
        """As `TextClassifier.explain`, word by word. A feature's part goes to the word at which that feature peaks.

        The parts add up to the score exactly, but a word's state also holds what the encoder has read around it.
        """
        import polars as pl

        self._check_fitted()
        if toward is not None and toward not in self.classes_.tolist():
            raise InputError(f"There is no class {toward!r}.")
        # The empty text at the end is what the parts are measured from.
        corpus = _corpus([*as_texts([X] if isinstance(X, str) else X), ""])
        features, peaks = _pooled(self.network_, _numbered(corpus, self.vocabulary_))
        features, empty, count = features[:-1].astype(float), features[-1], len(corpus) - 1
        codes = self.predict_codes(Encoded(features, [])).astype(int)
        codes = codes if toward is None else np.full(count, self.classes_.tolist().index(toward))
        slopes, intercept = self.rule_.weights, self.rule_.intercept
        slopes, intercept = (
            np.r_[-each, each][codes] if len(each) == 1 else each[codes] for each in (slopes, intercept)
        )
        places, filled = corpus.bounds[:count, None] + peaks[:-1], np.diff(corpus.bounds)[:-1] > 0
        parts = np.bincount(places[filled].ravel(), ((features - empty) * slopes)[filled].ravel(), len(corpus.ids))
        rows = np.append(np.arange(count), np.repeat(np.arange(len(corpus)), np.diff(corpus.bounds)))
        columns = {
            "row": rows,
            "class": pl.Series(self.classes_.tolist()).gather(codes[rows]),
            "phrase": ["(Intercept)"] * count + corpus.words.decode(corpus.ids),
            "contribution": np.append(intercept + slopes @ empty, parts),
        }
        return pl.DataFrame(columns).sort("row", maintain_order=True)

    def summary(self) -> "Summary":
        from fisherline.analysis.summary import classifier_summary

        self._check_fitted()
        words = len(self.vocabulary_) - len(MARKERS)
        return self._with_history(classifier_summary(self, self.class_count_, **self._network_facts(), words=words))

    def saved_parameters(self) -> dict[str, Any]:
        """The embeddings hold all that is needed of the vectors."""
        return self.parameters() | {"vectors": None}

    def state(self) -> dict[str, Any]:
        return super().state() | {"vocabulary_": self.vocabulary_.to_arrays()}

    def restore(self, state: dict[str, Any]) -> None:
        vocabulary = marked_vocabulary(state["vocabulary_"])
        state = self._restored(state, len(vocabulary), len(state["classes_"]))
        if state["n_features_in_"] != state["network_"].shape.width or state["schema_"] is not None:
            raise ValueError("the rule does not fit the network")
        super().restore(state | {"vocabulary_": vocabulary})


def _corpus(texts: list[str]) -> Corpus:
    corpus = Corpus.of(texts)
    if len(long := np.flatnonzero(np.diff(corpus.bounds) > MAX_TOKENS)):
        raise RowError(int(long[0]), f"the text has over {MAX_TOKENS:,} tokens, the limit. TextClassifier has none.")
    return corpus


def _numbered(corpus: Corpus, vocabulary: Vocabulary) -> Sequences:
    """An empty text counts as one unknown word."""
    ids = np.append(vocabulary.lookup(corpus.words.strings, UNKNOWN)[corpus.ids], UNKNOWN)
    lengths = np.diff(corpus.bounds)
    return Sequences(ids, np.where(lengths, corpus.bounds[:-1], len(ids) - 1), np.maximum(lengths, 1))


def _pooled(network: ClassifierNetwork, texts: Sequences) -> tuple[Array, Array]:
    features, peaks = (np.empty((len(texts), network.shape.width), kind) for kind in (np.float32, np.int32))
    with computing():
        for rows, batch in scoring_batches(texts, network.device):
            features[rows], peaks[rows] = (each.cpu().numpy() for each in network.pooled(batch))
    return features, peaks
