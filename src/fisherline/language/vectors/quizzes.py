"""Word vectors against people's judgements of similarity, and on analogy questions."""

import os
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from fisherline.arrays import Array
from fisherline.errors import InputError
from fisherline.language.vectors.streams import corpus_lines
from fisherline.tables.files.table import shown

# As is customary, an analogy's answer is sought among this many of the commonest words.
_CANDIDATES = 300_000
_SCORES_AT_ONCE = 1 << 23
_SCORE = re.compile(r"[-+]?(?:[0-9]{0,99}[.,])?[0-9]{1,99}(?:[eE][-+]?[0-9]{1,2})?")
_HEADING = re.compile(r"(?i)word|term|score|sim|human|rating|词|分")


def read_quiz(path: str | os.PathLike[str], encoding: str | None) -> list[list[str]]:
    """Lines of two words and a score, or of four words. Those that open with # or : are remarks."""
    rows: list[list[str]] = []
    seen = 0
    for number, line in enumerate(corpus_lines(path, encoding), 1):
        if not line.strip(" \t,;") or line.lstrip().startswith(("#", ":")):
            continue
        separator = next((mark for mark in "\t;" if mark in line), "," if line.count(",") > 1 else None)
        fields, seen = [field.strip().strip('"') for field in line.split(separator) if field.strip()], seen + 1
        is_pair = len(fields) == 3 and _SCORE.fullmatch(fields[2])
        if seen == 1 and len(fields) == 3 and not is_pair and _HEADING.search(line):
            continue  # a header
        if not (is_pair or (len(fields) == 4 and not _SCORE.fullmatch(fields[3]))) or (
            rows and len(fields) != len(rows[0])
        ):
            problem = "every line should have two words and a score, or else every line four words"
            raise InputError(f"{path}, line {number}: {problem}, and this is {shown(line)}.")
        rows.append(fields)
    if not rows:
        raise InputError(f"{path}: there are no word pairs or analogies in it.")
    return rows


def take_quiz(rows: list[list[str]], index: Callable[[list[str]], Array], units: Array) -> dict[str, Any]:
    """Items with an unknown word are left out, and the score is NaN if too few remain."""
    from scipy.stats import spearmanr

    n_words = 2 if len(rows[0]) == 3 else 4
    ids = index([word for row in rows for word in row[:n_words]]).reshape(-1, n_words)
    known = ids.min(axis=1) >= 0
    if n_words == 4:
        ids = ids[known & (ids.max(axis=1) < _CANDIDATES)]
        measure, score = "accuracy", _accuracy(ids, units[:_CANDIDATES])
    else:
        ids, judged = ids[known], np.array([float(row[2].replace(",", ".")) for row in rows])[known]
        cosines = np.einsum("ij,ij->i", units[ids[:, 0]], units[ids[:, 1]])
        varied = len(ids) > 1 and np.ptp(judged) > 0 and np.ptp(cosines) > 0
        measure, score = "spearman", float(spearmanr(judged, cosines)[0]) if varied else np.nan
    return {"measure": measure, "score": score, "used": len(ids), "items": len(rows)}


def _accuracy(questions: Array, units: Array) -> float:
    right, step = 0, 1 + _SCORES_AT_ONCE // len(units)
    for start in range(0, len(questions), step):
        part = questions[start : start + step]
        scores = (units[part[:, 1]] - units[part[:, 0]] + units[part[:, 2]]) @ units.T
        np.put_along_axis(scores, part[:, :3], -np.inf, axis=1)
        right += int((scores.argmax(axis=1) == part[:, 3]).sum())
    return right / len(questions) if len(questions) else np.nan
