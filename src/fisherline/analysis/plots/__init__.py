"""The report's plots.

Each draws on `ax`, or on a new figure, saves to `path` (.png or .svg) if given, and returns the axis.
"""

from fisherline.analysis.plots.canvas import save
from fisherline.analysis.plots.classes import confusion, histograms, projection
from fisherline.analysis.plots.curves import calibration, learning_curve, precision_recall, roc
from fisherline.analysis.plots.effects import coefficients, contributions, observed_means, residuals

__all__ = [
    "calibration",
    "coefficients",
    "confusion",
    "contributions",
    "histograms",
    "learning_curve",
    "observed_means",
    "precision_recall",
    "projection",
    "residuals",
    "roc",
    "save",
]
