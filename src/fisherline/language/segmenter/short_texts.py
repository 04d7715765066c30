"""The likeliest words of a few short texts: the steps of `Segmenter.cut_places`, nested in one kernel."""

import numpy as np

from fisherline.arrays import Array
from fisherline.compiled.jit import Bytes, Codes, Positions, kernel
from fisherline.compiled.key_table import Table
from fisherline.language.segmenter.dictionary import Dictionary
from fisherline.language.segmenter.lattice_paths import UNREACHED, cut_by_words
from fisherline.text.characters import DIGIT, KINDS, SPACE
from fisherline.text.folding import folding_table, translate
from fisherline.text.joints import EDGE, mark_joints
from fisherline.text.strings import Chars, Utf32, encoded, text_of
from fisherline.text.trie import AHEAD, ANY_DIGIT, merge_edges, walk_words

LONGEST = 8000

_TEXT_END, _WORD_END = 0, 1


class ShortCutter:
    def __init__(self, dictionary: Dictionary, normalize: bool, whole_runs: bool) -> None:
        trie, table = dictionary.trie, folding_table(False) if normalize else np.empty(0, np.uint32)
        self.arguments = table, trie.roots, trie.table, dictionary.scores, whole_runs, trie.has_patterns

    def __call__(self, joined: str, count: int, spaces: bool) -> str:
        """`count` texts with NUL between them, and then also with U+0001 between their words.

        Empty if they hold one of those two, a character new to this process, or very many overlapping words.
        """
        return text_of(_cut(encoded(joined), count, spaces, KINDS, *self.arguments))


@kernel
def _cut(
    joined: Utf32,
    n_texts: int,
    spaces: bool,
    kinds: Bytes,
    folding: Chars,
    roots: Positions,
    table: Table,
    scores: Codes,
    whole_runs: bool,
    has_patterns: bool,
) -> Array:
    chars = np.frombuffer(joined, np.uint32)
    n, unknown = len(chars), len(scores) - 1
    size, room = n + 1, 3 * (n + 1)
    out, bytes_ = np.empty(3 * n, np.uint32), np.empty(2 * size, np.uint8)
    longs, ints = np.empty(2 * size + AHEAD + 2 * n_texts, np.int64), np.empty(7 * size + 6 * room, np.int32)
    plain, joints, cuts = out[2 * n :], bytes_[:size], bytes_[size:]
    best, keys, bounds = longs[:size], longs[size : 2 * size + AHEAD], longs[2 * size + AHEAD :]
    translate(chars, folding, plain)
    bounds[0], n_bounds = 0, 1
    for at in range(n):
        if chars[at] == _TEXT_END and n_bounds + 1 < len(bounds):
            bounds[n_bounds], bounds[n_bounds + 1], n_bounds = at, at + 1, n_bounds + 2
        elif chars[at] <= _WORD_END or not kinds[plain[at]]:
            return out[:0]
    bounds[n_bounds] = n
    mark_joints(chars, plain, bounds, kinds, whole_runs, joints)
    for at in bounds:
        joints[at] = EDGE
    for at in range(n * has_patterns):
        plain[at] = ANY_DIGIT if kinds[plain[at]] == DIGIT else plain[at]
    stops, words, walks, places = (
        ints[:size],
        ints[size : 2 * size],
        ints[2 * size : 3 * size],
        ints[3 * size : 4 * size],
    )
    longer, edges = ints[4 * size : 4 * size + 3 * room], ints[4 * size + 3 * room :]
    for at in range(size):
        places[at], best[at], cuts[at] = 0, UNREACHED, 0
    a, b, c = longer[:room], longer[room : 2 * room], longer[2 * room :]
    count = walk_words(plain, joints, roots, table, unknown, walks, keys, stops, words, places, a, b, c)
    if count < 0:
        return out[:0]
    x, y, z = edges[: size + room], edges[size + room : 2 * (size + room)], edges[2 * (size + room) :]
    count = merge_edges(joints, stops, words, places, a[:count], b, c, x, y, z)
    cut_by_words(x[:count], y, z, scores, best, cuts)
    length, in_text, kept = 0, False, True
    for at in range(n):
        char = chars[at]
        if not spaces and cuts[at]:
            kept = char == _TEXT_END or kinds[plain[at]] != SPACE
        out[np.uint64(length)] = _WORD_END
        length += cuts[at] & in_text & kept & (char != _TEXT_END)
        out[np.uint64(length)] = char
        length += kept
        in_text = (in_text | kept) & (char != _TEXT_END)
    return out[:length]
