"""Labels that out-of-fold probabilities contradict."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from fisherline.analysis.telling_phrases import text_series
from fisherline.arrays import Array

# Another class must be this many times as probable as the given one, and more probable than not.
_LEAST_ODDS = 4


def wrong_labels(proba: Array, codes: Array, classes: Array, texts: Sequence[str] | None = None) -> pl.DataFrame:
    """The most doubtful first. Rows count from 0. The only row of a class has nothing to be judged by."""
    given, best, most = proba[np.arange(len(codes)), codes], proba.argmax(axis=1), proba.max(axis=1)
    rows = np.flatnonzero((most > np.maximum(0.5, _LEAST_ODDS * given)) & (np.bincount(codes)[codes] > 1))
    rows = rows[np.argsort(given[rows] - most[rows], kind="stable")]
    labels = pl.Series(classes.tolist())
    table = {
        "row": rows,
        "label": labels.gather(codes[rows]),
        "label_proba": given[rows],
        "suggested": labels.gather(best[rows]),
        "suggested_proba": most[rows],
    }
    return pl.DataFrame(
        table if texts is None else table | {"text": text_series([texts[row] for row in rows.tolist()])}
    )
