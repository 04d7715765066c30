"""New texts to rows of known features in one kernel, since on a short text each further call would double the time.

Both tries are in one key table. A key is a node and a symbol; its value is the next node above its column plus 1.
"""

# In kernels, NumPy's integer types are casts, which mypy takes for other types than int.
# mypy: disable-error-code="arg-type, assignment, return-value"

from typing import Any

import numpy as np

from fisherline.arrays import Array, Csr
from fisherline.compiled.jit import Bytes, Codes, Floats, Positions, inline, kernel
from fisherline.compiled.key_table import Table, fetch_home, key_table, slot_of
from fisherline.compiled.simd import address_of, borrowed, prefetch
from fisherline.text.characters import KINDS, MARK
from fisherline.text.corpus import EDGES
from fisherline.text.ngrams import Ngrams
from fisherline.text.occurrences import LONGEST_SPELLED, Occurrences
from fisherline.text.strings import Chars, Strings
from fisherline.text.tokens import cut_words
from fisherline.text.vocabulary import UNKNOWN, Vocabulary, look_up
from fisherline.text.weighting import LOG_COUNTS, form_of, weigh

_GRAM_ROOT, _PIECE_ROOT, _FIRST_NODE = 1, 2, 3
_BLOCK, _AHEAD = 32, 4


class RowMaker:
    """`columns` is by node, counting those of `grams` first. `known` holds the pieces of each of `words`."""

    def __init__(
        self,
        words: Vocabulary,
        tries: tuple[Ngrams, Ngrams],
        columns: Array,
        known: Occurrences,
        scales: Array,
        settings: Any,
    ) -> None:
        grams, pieces = tries
        keys = [
            np.where(trie.prefixes < 0, root, trie.prefixes + first) << 32 | trie.symbols
            for trie, root, first in ((grams, _GRAM_ROOT, _FIRST_NODE), (pieces, _PIECE_ROOT, _FIRST_NODE + len(grams)))
        ]
        table = key_table(np.concatenate(keys))
        table[:, 1] = np.append(0, (np.arange(len(columns)) + _FIRST_NODE) << 32 | columns + 1)[table[:, 1]]
        lengths = grams.longest, pieces.longest if len(pieces) else 0
        shape = np.array(
            [*lengths, bool(settings.edges), *map(words.index, EDGES), *form_of(settings.weighting)], np.int64
        )
        self.width = len(scales)
        self.arguments = *words.arrays, table, known.pieces, known.piece_bounds, scales, LOG_COUNTS, shape

    def __call__(self, texts: Strings) -> Csr:
        """From `normalized` texts."""
        return Csr(*_rows(texts.chars, texts.starts, texts.stops, KINDS, *self.arguments), self.width)


@inline
def _key(node: int, symbol: int) -> int:
    return np.int64(node) << 32 | np.int64(np.uint32(symbol))


@inline
def _add_ngrams(
    symbols: Array, length: int, root: int, longest: int, trie: Array, nodes: Array, found: Array, size: int
) -> int:
    """Append the columns of the n-grams in symbols[:length]. A block of them grows in step, so that waits overlap."""
    for first in range(0, length, _BLOCK):
        for k in range(_BLOCK):
            nodes[k] = root
        for n in range(longest):
            count = min(_BLOCK, length - first - n)
            for k in range(count):
                fetch_home(trie, _key(nodes[k], symbols[np.uint64(first + n + k)]))
            for k in range(count):
                # A walk that has left the trie stays at node 0, which has no keys.
                value = trie[slot_of(trie, _key(nodes[k], symbols[np.uint64(first + n + k)])), 1] if nodes[k] else 0
                nodes[k], found[np.uint64(size)] = value >> 32, (value & 0xFFFFFFFF) - 1
                size += value & 0xFFFFFFFF != 0
    return size


@inline
def _add_counts(found: Array, n_found: int, slots: Array, counts: Array, columns: Array, size: int) -> int:
    """Append each distinct column with its count. A slot holds a column's place in the row, plus 1."""
    first, mask = size - 1, np.uint64(len(slots) - 1)
    for slot in range(len(slots)):
        slots[slot] = 0
    for k in range(n_found):
        column = np.uint32(found[k])
        slot = np.uint64(column) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32) & mask
        while slots[slot] and columns[np.uint64(first + slots[slot])] != column:
            slot = (slot + np.uint64(1)) & mask
        if slots[slot]:
            counts[np.uint64(first + slots[slot])] += np.float32(1)
        else:
            slots[slot], counts[np.uint64(size)], columns[np.uint64(size)] = size - first, 1, column
            size += 1
    return size


@inline
def _slots_for(entries: int) -> int:
    slots = 64
    while slots < 4 * entries:
        slots *= 2
    return slots


@kernel
def _rows(
    chars: Chars,
    text_starts: Positions,
    text_stops: Positions,
    kinds: Bytes,
    words: Chars,
    word_starts: Positions,
    word_stops: Positions,
    word_table: Table,
    trie: Table,
    pieces: Codes,
    piece_bounds: Positions,
    scales: Floats,
    logs: Floats,
    shape: Positions,
) -> tuple[Array, Array, Array]:
    longest, longest_piece, edges, opening, closing = shape[0], shape[1], shape[2], shape[3], shape[4]
    n_texts, width, trie = len(text_starts), len(scales), borrowed(trie)
    starts, stops = np.empty(len(chars), np.int64), np.empty(len(chars), np.int64)
    bounds, row_starts = np.empty(n_texts + 1, np.int64), np.empty(n_texts + 1, np.uint64)
    bounds[0] = row_starts[0] = 0
    cut_words(chars, text_starts, text_stops, kinds, True, starts, stops, bounds)
    known, nodes = np.empty(bounds[-1], np.int32), np.empty(_BLOCK, np.int32)
    look_up(chars, starts[: len(known)], stops, words, word_starts, word_stops, word_table, UNKNOWN, known)
    most_tokens = most = room = size = 0
    for text in range(n_texts):
        n_tokens = bounds[text + 1] - bounds[text] + 2
        entries = n_tokens * longest + (text_stops[text] - text_starts[text] + 2 * n_tokens) * longest_piece
        most_tokens, most, room = max(most_tokens, n_tokens), max(most, entries), room + min(entries, width)
    values, columns = np.empty(room + 1, np.float32), np.empty(room + 1, np.uint32)
    ids, letters = np.empty(most_tokens, np.int32), np.empty(LONGEST_SPELLED + 2, np.int32)
    found, slots = np.empty(most + 1, np.int32), np.empty(_slots_for(min(most, width)), np.int32)
    for text in range(n_texts):
        ids[0], length, n_found = opening, edges, 0
        for token in range(bounds[text], bounds[text + 1]):
            start, stop = starts[np.uint64(token)], stops[np.uint64(token)]
            ids[np.uint64(length)] = word = known[np.uint64(token)]
            prefetch(address_of(pieces) + 4 * piece_bounds[known[min(token + _AHEAD, len(known) - 1)]])
            length += 1
            if longest_piece and word != UNKNOWN:
                for piece in range(piece_bounds[np.uint64(word)], piece_bounds[np.uint64(word + 1)]):
                    found[np.uint64(n_found)] = pieces[np.uint64(piece)]
                    n_found += 1
            elif longest_piece and kinds[chars[start]] >= MARK and stop - start <= LONGEST_SPELLED:
                letters[0] = letters[stop - start + 1] = 0
                for at in range(start, stop):
                    letters[at - start + 1] = chars[at]
                n_found = _add_ngrams(
                    letters, stop - start + 2, _PIECE_ROOT, longest_piece, trie, nodes, found, n_found
                )
        ids[length] = closing
        n_found = _add_ngrams(ids, length + edges, _GRAM_ROOT, longest, trie, nodes, found, n_found)
        size = _add_counts(found, n_found, slots[: _slots_for(min(n_found, width))], values, columns, size)
        row_starts[text + 1] = size
    weigh(
        (values, columns, row_starts, width),
        ids[:0],
        scales,
        logs,
        shape[5] != 0,
        shape[6] != 0,
        values,
        columns,
        bounds,
    )
    return values[:size], columns[:size], row_starts
