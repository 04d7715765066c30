"""How well a tagger or a segmenter agrees with gold data."""

from collections import Counter

import numpy as np

from fisherline.analysis.summary import Summary
from fisherline.arrays import Array
from fisherline.errors import InputError
from fisherline.text.strings import Strings
from fisherline.text.vocabulary import Vocabulary

_EXAMPLES = 10
_NOTHING = "There is nothing to score: the sentences are empty."


def _share(flags: Array) -> float | None:
    return float(flags.mean()) if len(flags) else None


def tagging_report(truth: Strings, guess: Strings, known: Array) -> Summary:
    if not len(truth):
        raise InputError(_NOTHING)
    names, true_ids = Vocabulary.fit(truth)
    names, guessed_ids = names.extended(guess)
    right = true_ids == guessed_ids
    facts = {
        "words": len(truth),
        "accuracy": _share(right),
        "unknown_share": _share(~known),
        "known_accuracy": _share(right[known]),
        "unknown_accuracy": _share(right[~known]),
    }
    summary = Summary("Tagging against gold", facts)
    hits, gold, guessed = (np.bincount(ids, minlength=len(names)) for ids in (true_ids[right], true_ids, guessed_ids))
    with np.errstate(invalid="ignore"):
        table = {"words": gold, "precision": hits / guessed, "recall": hits / gold, "f1": 2 * hits / (gold + guessed)}
    order = np.argsort(-gold, kind="stable")
    summary.add("tags", "Tags", {"tag": names.decode(order)} | {name: column[order] for name, column in table.items()})
    pairs = Counter(zip(names.decode(true_ids[~right]), names.decode(guessed_ids[~right]), strict=True))
    if rows := [(*pair, times) for pair, times in pairs.most_common(_EXAMPLES)]:
        columns = zip(("gold", "tagged", "times"), zip(*rows, strict=True), strict=True)
        summary.add("mistakes", "Commonest mistakes", dict(columns))
    return summary


def segmentation_report(truth: Strings, places: Array, known: Array) -> Summary:
    """A word is right if it starts and ends where a gold word does. `places` are the cuts, from 0 to the end."""
    if not len(truth):
        raise InputError(_NOTHING)
    at = np.searchsorted(places, truth.starts)
    right = (places[at] == truth.starts) & (places.take(at + 1, mode="clip") == truth.stops)
    hits, found = int(right.sum()), len(places) - 1
    facts = {
        "words": len(truth),
        "precision": hits / found,
        "recall": hits / len(truth),
        "f1": 2 * hits / (found + len(truth)),
        "unknown_share": _share(~known),
        "known_recall": _share(right[known]),
        "unknown_recall": _share(right[~known]),
    }
    summary = Summary("Segmentation against gold", facts)
    if missed := Counter(truth.take(~right).tolist()).most_common(_EXAMPLES):
        summary.add(
            "missed", "Words most often missed", dict(zip(("word", "times"), zip(*missed, strict=True), strict=True))
        )
    return summary
