"""What every method of segmenting shares: keeping added words whole, and dividing a very long text."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from fisherline.arrays import Array
from fisherline.language.segmenter.dictionary import LONGEST_WORD, Dictionary
from fisherline.language.segmenter.lattice_paths import likeliest_words
from fisherline.text.batches import map_batches
from fisherline.text.joints import CUT, EDGE, FREE, GLUED

_PIECE = 1 << 16


def cuts_of(
    chars: Array, joints: Array, method: Callable[[Array, Array], Array], known: Dictionary, added: Dictionary
) -> Array:
    """A flag for each joint: whether `method(chars, joints)` cuts there, once the added words are safe."""

    def piece_cuts(span: tuple[int, int]) -> Array:
        own_chars, own_joints = _piece(chars, joints, *span)
        if len(added.words):
            _keep_whole(own_chars, own_joints, known, added)
        return method(own_chars, own_joints)[:-1]

    places = [0]
    while len(chars) - places[-1] > 2 * _PIECE:
        places.append(_quiet_place(chars, joints, places[-1] + _PIECE, (known, added)))
    cuts = np.concatenate([*map_batches(piece_cuts, list(pairwise([*places, len(chars)])), "Cutting"), [True]])
    cuts[places] &= joints[places] != GLUED
    return cuts


def _piece(chars: Array, joints: Array, start: int, stop: int) -> tuple[Array, Array]:
    own = joints[start : stop + 1].copy()
    own[0] = own[-1] = EDGE
    return chars[start:stop], own


def _across_spaces(joints: Array) -> Array:
    return np.where(joints == CUT, np.uint8(FREE), joints)


def _reach(dictionary: Dictionary, chars: Array, joints: Array) -> Array:
    """For each joint, the farthest stop of the words and unknown pieces that start before it."""
    lattice, reach = dictionary.trie.lattice(chars, joints), np.zeros(len(joints), np.int32)
    np.maximum.at(reach, lattice.starts + 1, lattice.stops)
    return np.maximum.accumulate(reach)


def _quiet_place(chars: Array, joints: Array, place: int, dictionaries: tuple[Dictionary, ...]) -> int:
    """A joint soon after `place` that no word crosses, if there is one, and best of all a cut."""
    start, stop = place - LONGEST_WORD, place + 5 * LONGEST_WORD
    window, own = _piece(chars, joints, start, stop)
    reach = np.max([_reach(each, window, _across_spaces(own)) for each in dictionaries], axis=0)
    quiet = own * (reach <= np.arange(len(own)))
    return place + int(quiet[LONGEST_WORD:-LONGEST_WORD].argmax())


def _keep_whole(chars: Array, joints: Array, known: Dictionary, added: Dictionary) -> None:
    """Glue each added word, and cut around it unless it is part of a longer known word.

    Where added words overlap, the choice that leaves the fewest pieces wins.
    """
    loose = _across_spaces(joints)
    starts, stops, words = lattice = added.trie.lattice(chars, loose)
    found = words < len(added.words)
    if not found.any():
        return
    cuts = likeliest_words(lattice, len(chars), added.scores)
    passed, starts, stops = np.cumsum(cuts), starts[found], stops[found]
    chosen = cuts[starts] & cuts[stops] & (passed[stops] == passed[starts] + 1)
    starts, stops = starts[chosen], stops[chosen]
    reach = _reach(known, chars, joints)
    alone = (reach[starts] < stops) & (reach[starts + 1] <= stops)
    for ends in (starts[alone], stops[alone]):
        joints[ends] = np.maximum(joints[ends], CUT)
    depth = np.zeros(len(joints), np.int8)
    depth[starts + 1] += 1
    depth[stops] -= 1
    joints[np.cumsum(depth) > 0] = GLUED
