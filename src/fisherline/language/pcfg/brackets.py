"""Labelled brackets against gold trees, counted as evalb does with Collins's parameters."""

from collections import Counter
from collections.abc import Iterable
from itertools import accumulate

from fisherline.analysis.summary import Summary
from fisherline.language.pcfg.chart import FRAGMENTS
from fisherline.language.pcfg.trees import ROOT, Tree

_PUNCTUATION = frozenset([",", ":", "``", "''", "."])
_WRAPPERS = frozenset([ROOT, "TOP", FRAGMENTS])
_SAME = {"PRT": "ADVP"}


def _parts(tree: Tree) -> tuple[list[str | None], list[tuple[str, int, int]]]:
    """Each word's tag, and each phrase as (label, start, stop)."""
    tags: list[str | None] = []
    phrases = []

    def word(_: str) -> int:
        tags.append(None)
        return len(tags) - 1

    def node(subtree: Tree, starts: list[int]) -> int:
        if subtree.is_tag:
            tags[-1] = subtree.label
        elif subtree is not tree or tree.label not in _WRAPPERS:
            phrases.append((_SAME.get(subtree.label, subtree.label), starts[0], len(tags)))
        return starts[0]

    tree.fold(word, node)
    return tags, phrases


def bracket_report(pairs: Iterable[tuple[Tree, Tree]], left_out: int) -> Summary:
    """`pairs` are (gold, guess) over the same words. The gold tags say which words are punctuation."""
    gold, guessed, right = Counter[str](), Counter[str](), Counter[str]()
    sentences = exact = unparsed = words = tagged = 0
    for truth, guess in pairs:
        (true_tags, true_phrases), (tags, phrases) = _parts(truth), _parts(guess)
        scored = [tag not in _PUNCTUATION for tag in true_tags]
        places = list(accumulate(scored, initial=0))
        wanted, found = (
            Counter((label, places[start], places[stop]) for label, start, stop in each if places[start] < places[stop])
            for each in (true_phrases, phrases)
        )
        for tally, brackets in ((gold, wanted), (guessed, found), (right, wanted & found)):
            tally.update(label for label, _, _ in brackets.elements())
        sentences, exact, unparsed = sentences + 1, exact + (wanted == found), unparsed + (guess.label == FRAGMENTS)
        words += places[-1]
        tagged += sum(kept and ours == theirs for kept, ours, theirs in zip(scored, tags, true_tags, strict=True))
    facts = {
        "sentences": sentences,
        "too_long": left_out,
        "without_a_parse": unparsed,
        **_measures(right.total(), gold.total(), guessed.total()),
        "exact_match": exact / sentences,
        "tag_accuracy": tagged / words if words else None,
    }
    summary = Summary("Parsing against gold", facts)
    rows = [
        {"label": label, "brackets": gold[label], **_measures(right[label], gold[label], guessed[label])}
        for label in sorted(gold | guessed, key=lambda label: -gold[label])
    ]
    if rows:
        summary.add("labels", "Labels", {name: [row[name] for row in rows] for name in rows[0]})
    return summary


def _measures(right: int, gold: int, guessed: int) -> dict[str, float | None]:
    shares = {"precision": (right, guessed), "recall": (right, gold), "f1": (2 * right, gold + guessed)}
    return {name: part / whole if whole else None for name, (part, whole) in shares.items()}
