"""How good a generalised linear model's means are."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fisherline.analysis.metrics import auc
from fisherline.analysis.text_table import text_table
from fisherline.losses.families import Family
from fisherline.rows.source import Block


@dataclass(frozen=True)
class QuantityMetrics:
    """The last three are there only for a binomial target of zeros and ones."""

    rows: int
    mean_deviance: float
    deviance_explained: float | None
    mean_absolute_error: float
    root_mean_squared_error: float
    accuracy: float | None = None
    log_loss: float | None = None
    auc: float | None = None

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

    def text(self) -> str:
        return text_table(None, ((name.replace("_", " "), value) for name, value in self.to_dict().items()))


def quantity_metrics(scored: Block, family: Family, deviance: float, null_deviance: float) -> QuantityMetrics:
    """The block's one column holds the scores."""
    assert isinstance(scored.X, np.ndarray)
    scores, weights = scored.X[:, 0] + (scored.offset if len(scored.offset) else 0), scored.copies()
    errors = np.where(weights > 0, (family.mean(scores) - scored.y) * (scored.trials if len(scored.trials) else 1), 0)
    mean_deviance, binary = float(deviance / weights.sum()), {}
    if family.power is None and not len(scored.trials) and np.isin(scored.y, (0, 1)).all():
        accuracy = float(np.average(np.abs(errors) < 0.5, weights=weights))
        binary = {"accuracy": accuracy, "log_loss": mean_deviance / 2, "auc": auc(scored.y == 1, scores, weights)}
    with np.errstate(over="ignore"):
        sizes = (
            float(np.average(np.abs(errors), weights=weights)),
            float(np.average(np.square(errors), weights=weights) ** 0.5),
        )
    explained = float(1 - deviance / null_deviance) if null_deviance else None
    return QuantityMetrics(int(np.count_nonzero(weights)), mean_deviance, explained, *sizes, **binary)
