"""Text classification: n-gram features, a classifier on them, and probabilities calibrated on held-out texts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fisherline.arrays import Array, Csr
from fisherline.errors import InputError
from fisherline.models.inputs import check_number
from fisherline.models.learner import ClassLearner, of_several_classes
from fisherline.models.seeds import seeded
from fisherline.models.text_scores import centred, derived_from, scores_of
from fisherline.models.text_vectorizer import Vectorizer as Vectorizer
from fisherline.models.text_vectorizer import as_texts, checked_settings, chosen_features, training_texts
from fisherline.models.training import Training, class_training
from fisherline.rows.folds import stratified_folds
from fisherline.rows.progress import tracked
from fisherline.rows.source import NOTHING, ArrayRows, Block
from fisherline.rows.threads import ordered_map
from fisherline.rules.apply import Output, finish
from fisherline.rules.linear import IMPOSSIBLE, LinearRule
from fisherline.rules.naive import NaiveRule
from fisherline.rules.rule import Rule
from fisherline.solvers.findings import Finding
from fisherline.solvers.margin import MOST_PASSES, fit_margins
from fisherline.solvers.sharpness import fit_sharpness
from fisherline.store.persistent import Deferred
from fisherline.tables.encoding import Encoded
from fisherline.text.batches import map_texts
from fisherline.text.features import Choice, Featurizer, Tally
from fisherline.text.lexicon import Lexicon
from fisherline.text.strings import spanned

if TYPE_CHECKING:
    import polars as pl

    from fisherline.analysis.summary import Summary

# Calibration holds out a fifth of the texts at a time, until it has the first number, and never more than the second.
_CALIBRATION_TEXTS, _MOST_HELD_OUT = 800, 5000
# Log-odds for a unit of margin, where held-out texts are too few to say.
_USUAL_SHARPNESS = 3.0
# The worst margin in a last pass is a strict test: these leave the weights within about 1% and 2% of the optimum.
_TOLERANCE, _FOLD_TOLERANCE = 0.25, 0.5
_WORTH_THREADS = 30_000


@dataclass(slots=True, kw_only=True)
class TextTraining(Training):
    """`rows` holds the tally's counts."""

    texts: list[str]
    tally: Tally


class TextModel(ClassLearner):
    """Classifies raw texts in Chinese, English or any mixture, with calibrated probabilities.

    classifier: any of fisherline's classifiers, or None for a linear support vector machine.
    C: that machine's cost of a missed margin. Lower is smoother.
    random_state: the seed that picks the texts held out for calibration. No predicted class depends on it.

    The other arguments are those of `TextVectorizer`.
    """

    kind = "text"
    title = "Text classifier"
    _saved = (*ClassLearner._saved, "featurizer_", "sharpness_", "counts_", "converged_", "n_iter_", "_wording")

    classifier: Any
    C: float
    weighting: str
    random_state: int | None
    featurizer_: Featurizer
    sharpness_: float
    counts_: Array

    def __init__(
        self,
        classifier: Any = None,
        *,
        C: float = 1.5,
        ngram_range: tuple[int, int] = (1, 2),
        char_range: tuple[int, int] | None = (4, 4),
        weighting: str = "nb",
        lowercase: bool = True,
        edges: bool = True,
        min_df: int | None = None,
        max_features: int = 1_000_000,
        random_state: int | None = 0,
    ) -> None:
        self._keep_parameters(locals())

    def _check_parameters(self) -> None:
        check_number("C", self.C, 1e-9, 1e9)
        seeded(self.random_state)
        if self.classifier is not None:
            if not isinstance(self.classifier, ClassLearner) or isinstance(self.classifier, TextModel):
                raise InputError(
                    f"classifier must be one of fisherline's, such as LogisticRegression(), not {self.classifier!r}."
                )
            self.classifier._check_parameters()

    def prepare(self, X: Any, y: Any, sample_weight: Any = None, schema: Any = None) -> Training:
        """X is a sequence of strings, which needs no schema."""
        texts, weights = training_texts(X, sample_weight)
        tally = Tally(texts, checked_settings(self))
        plain = class_training((tally.counts, weights, None, ()), y, type(self).__name__)
        of_several_classes(plain)
        return TextTraining(plain.rows, plain.classes, None, plain.target, texts=texts, tally=tally)

    def _learn(self, training: Any) -> tuple[dict[str, Any], list[Finding]]:
        from fisherline.analysis.telling_phrases import sample_texts, wording

        whole, tally = training.rows.collect(), training.tally
        folds = self._calibration_folds(whole, training.texts)

        def fit_all() -> tuple[dict[str, Any], list[Finding]]:
            choice = chosen_features(tally, whole.weights, whole.y)
            featurizer, order = tally.featurizer(choice)
            X = tally.rows(Choice(choice.nodes[order], choice.scales[order]))
            fitted, findings = self._fit_rows(training, X, _TOLERANCE)
            return fitted | {"featurizer_": featurizer}, findings

        results: Any = self._run(
            training, [fit_all, *(lambda fold=fold: self._fold_scores(training, fold) for fold in folds)]
        )
        (fitted, findings), *scores = results
        rule, sharpness = fitted["rule_"], self._sharpness(training, folds, scores)
        if isinstance(rule, LinearRule):
            rule, sharpness = centred(rule, sharpness), 1.0
        sample = sample_texts(training.texts, whole.y, whole.weights)
        return {name: fitted[name] for name in ("featurizer_", "converged_", "n_iter_") if name in fitted} | {
            "rule_": rule,
            "sharpness_": sharpness,
            "counts_": np.bincount(whole.y, whole.weights, len(training.classes)),
            "_wording": Deferred(wording, *sample, fitted["featurizer_"], rule, len(training.classes)),
        }, findings

    def _run(self, training: Any, fits: Sequence[Any]) -> list[Any]:
        """The machine's steps are serial, so its fits run side by side. Other classifiers use threads themselves."""
        each = ordered_map if self.classifier is None and training.tally.counts.size > _WORTH_THREADS else map
        return list(tracked(each(lambda fit: fit(), fits), "Fitting", len(fits)))

    def _fit_rows(self, training: Training, X: Csr, tolerance: float) -> tuple[dict[str, Any], list[Finding]]:
        whole = training.rows.collect()
        if self.classifier is not None:
            rows = Csr.of(X.to_scipy().sorted_indices()) if self.classifier._merges_entries else X
            block = Block(rows, whole.y, whole.weights, NOTHING)
            fitted, findings = self.classifier.fresh()._learn(Training(ArrayRows(block), training.classes, None))
            if isinstance(rule := fitted["rule_"], NaiveRule) and rule.slopes is not None and rule.offsets is None:
                fitted["rule_"] = LinearRule.of_classes(rule.slopes, rule.log_priors)
            return fitted, findings
        rule, passes, converged = fit_margins(X, whole.y, len(training.classes), self.C * whole.weights, tolerance)
        unfinished = Finding(f"The fit had not settled after {MOST_PASSES:,} passes. Lower C.", converged=False)
        return {"rule_": rule, "converged_": converged, "n_iter_": passes}, [] if converged else [unfinished]

    def _calibration_folds(self, whole: Block, texts: list[str]) -> list[Array]:
        """Copies of a text are held out together, or they would vouch for each other. A class's only text never is."""
        rows, seen = np.flatnonzero(whole.weights), dict[str, int]()
        firsts = np.array([seen.setdefault(texts[row], row) for row in rows.tolist()], np.int64)
        free = rows[firsts == rows]
        free = free[np.bincount(whole.y[free])[whole.y[free]] > 1]
        folds = stratified_folds(whole.y[free], max(5, len(free) // _MOST_HELD_OUT), self.random_state)
        return [rows[np.isin(firsts, free[fold])] for fold in folds[: -(-_CALIBRATION_TEXTS * 5 // max(len(free), 1))]]

    def _fold_scores(self, training: Any, fold: Array) -> Array:
        """The features too are chosen and weighted without the fold, or its labels would leak through them."""
        rest = training.without(fold)
        whole, count = rest.rows.collect(), len(training.classes)
        choice = training.tally.choose(whole.weights, whole.y) if whole.weights.any() else None
        if choice is None or not len(choice.nodes):
            return np.zeros((len(fold), count if count > 2 else 1))
        X = training.tally.rows(choice)
        return scores_of(self._fit_rows(rest, X, _FOLD_TOLERANCE)[0]["rule_"], _rows_at(X, fold))

    def _sharpness(self, training: Any, folds: Sequence[Array], scores: Sequence[Array]) -> float:
        usual = _USUAL_SHARPNESS if self.classifier is None else 1.0
        if not folds:
            return usual
        rows, stacked = np.concatenate(folds), np.concatenate(scores)
        # A fit that never saw a class has scores for it that mean nothing.
        usable = abs(stacked).max(axis=1) < -IMPOSSIBLE / 2
        whole, n_distinct = training.rows.collect(), len({training.texts[row] for row in rows.tolist()})
        weights = whole.weights[rows] * (n_distinct / whole.weights[rows].sum())
        return fit_sharpness(stacked[usable], whole.y[rows][usable], weights[usable], usual)

    def out_of_fold_scores(self, training: Training, folds: Sequence[Array]) -> Array:
        """Each text's calibrated scores from a fit without its fold."""
        self._check_parameters()
        parts = self._run(training, [lambda fold=fold: self._fold_scores(training, fold) for fold in folds])
        whole = training.rows.collect()
        scores = np.zeros((len(whole), parts[0].shape[1]))
        scores[np.concatenate(folds)] = np.concatenate(parts) * self._sharpness(training, folds, parts)
        return scores

    def _encode(self, X: Any) -> Encoded:
        return X if isinstance(X, Encoded) else Encoded(self.featurizer_.transform(as_texts(X)), [])

    def _apply(self, X: Any, output: Output, labels: Array | None = None, rule: Rule | None = None) -> Array:
        self._check_fitted()

        def score(texts: Sequence[str]) -> Array:
            return scores_of(self.rule_, self.featurizer_.rows(texts))

        if isinstance(X, Encoded):
            scores = scores_of(self.rule_, X.X)
        else:
            parts = map_texts(score, as_texts(X), "Scoring texts")
            scores = np.concatenate(parts) if parts[1:] else parts[0]
        result = finish(derived_from(rule, scores if self.sharpness_ == 1 else scores * self.sharpness_), output)
        return result if labels is None else labels.take(result)

    def feature_names(self) -> list[str]:
        self._check_fitted()
        return self.featurizer_.names()

    def _feature_name(self, position: int) -> str:
        return repr(self.featurizer_.names(slice(position, position + 1))[0])

    @property
    def coef_(self) -> Array:
        """The weight of each of `feature_names()` in `decision_function`."""
        return self.rule_.weights

    @property
    def intercept_(self) -> Array:
        return self.rule_.intercept

    def summary(self, top: int = 15) -> "Summary":
        """The classes, and the `top` most telling words and phrases of each, of at most 100."""
        from fisherline.analysis.summary import classifier_summary
        from fisherline.analysis.telling_phrases import telling_table

        self._check_fitted()
        check_number("top", top, 1, whole=True)
        method = self.classifier.title if self.classifier else "Linear support vector machine"
        summary = classifier_summary(self, self.counts_, classifier=method, weighting=self.weighting)
        if isinstance(self.rule_, LinearRule):
            table = telling_table(self._resolved("_wording").telling, self.classes_, top)
            summary.add("phrases", "Telling words, and what each adds to its class's score in a text", table)
        else:
            summary.notes.append("There are no telling words, since this classifier's score is not a sum over them.")
        return summary

    def explain(self, X: Any, toward: Any = None) -> "pl.DataFrame":
        """Each text's phrases in order, after an "(Intercept)" row, with what each contributes to its score.

        The score is that of the predicted class, or of the class `toward`. It is that class's column of
        `decision_function`; with two classes it is the class's log-odds.
        """
        from fisherline.analysis.telling_phrases import explanation_table

        self._check_fitted()
        if not isinstance(self.rule_, LinearRule):
            raise InputError("This classifier's score is not a sum over words, so it cannot be explained by them.")
        texts = as_texts([X] if isinstance(X, str) else X)
        if toward is not None and toward not in self.classes_.tolist():
            raise InputError(f"There is no class {toward!r}.")
        codes = self.predict_codes(texts) if toward is None else [self.classes_.tolist().index(toward)] * len(texts)
        lexicon: Lexicon = self._resolved("_wording").lexicon
        return explanation_table(texts, np.array(codes, np.int64), self.classes_, self.featurizer_, lexicon, self.rule_)

    def likely_wrong_labels(self, X: Any, y: Any, n_folds: int = 5) -> "pl.DataFrame":
        """The texts whose label a fit without them confidently contradicts, the most doubtful first.

        This model lends only its parameters, and need not be fitted.
        """
        from fisherline.analysis.wrong_labels import wrong_labels

        check_number("n_folds", n_folds, 2, whole=True)
        training: Any = self.prepare(X, y)
        codes = training.rows.collect().y
        scores = self.out_of_fold_scores(training, stratified_folds(codes, n_folds, self.random_state))
        return wrong_labels(finish(scores, "proba"), codes, training.classes, training.texts)

    def state(self) -> dict[str, Any]:
        state = super().state()
        return state | {name: state[name].state() for name in ("featurizer_", "_wording")}

    def restore(self, state: dict[str, Any]) -> None:
        from fisherline.analysis.telling_phrases import Wording

        featurizer, rule, count = Featurizer.restored(state["featurizer_"]), state["rule_"], len(state["classes_"])
        if rule.shape != (count if count > 2 else 1, featurizer.width) or not state["sharpness_"] > 0:
            raise ValueError("the rule does not fit the features and classes")
        if isinstance(rule, LinearRule):
            rule = LinearRule(np.asfortranarray(rule.weights), rule.intercept.astype(np.float64))
        wording = Wording.restored(state["_wording"], count)
        super().restore(state | {"featurizer_": featurizer, "rule_": rule, "_wording": wording})

    def __getstate__(self) -> Any:
        # Until the telling words are worked out, the model holds some training texts, which a pickle must not.
        if "_wording" in self.__dict__:
            self._wording = self._resolved("_wording")
        return super().__getstate__()


def _rows_at(X: Csr, rows: Array) -> Csr:
    starts = X.starts.view(np.int64)
    places, bounds = spanned(starts[rows], starts[rows + 1])
    return Csr(X.values[places], X.columns[places], bounds.view(np.uint64), X.width)
