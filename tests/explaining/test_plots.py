import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics

import fisherline as fl
from fisherline import plots
from fisherline.analysis.plots import canvas
from tests.support import blobs


@pytest.fixture
def ax():
    return canvas.new_axis()


@pytest.mark.parametrize(
    ("plot", "area"), [(plots.roc, metrics.roc_auc_score), (plots.precision_recall, metrics.average_precision_score)]
)
def test_curves_state_scikit_learns_areas(ax, plot, area):
    X, y = blobs(3000)
    proba, weights = fl.LinearDiscriminantAnalysis().fit(X, y).predict_proba(X).round(2), np.arange(3000) % 3
    assert plot(y, proba, weights=weights, ax=ax) is ax
    expected = [f" {k} ({area(y == k, proba[:, k], sample_weight=weights):.3f})" for k in range(3)]
    assert [text.get_text() for text in ax.get_legend().get_texts()] == expected


def test_true_probabilities_lie_on_the_diagonal(ax):
    random = np.random.default_rng(0)
    chances = random.random(100_000)
    stated, observed = plots.calibration(random.random(100_000) < chances, chances, ax=ax).lines[-1].get_data()
    assert len(stated) == 15
    assert_allclose(observed, stated, atol=0.02)


def test_an_ellipse_holds_half_of_its_class(ax):
    X, y = blobs(9000, 2)
    for k, ellipse in enumerate(plots.projection(X, y, ax=ax).patches):
        assert ellipse.contains_points(ax.transData.transform(X[y == k]), 0).mean() == pytest.approx(0.5, abs=0.03)


def test_coefficients_are_drawn_with_their_intervals(ax):
    X, y = blobs(300, 1, 2)
    table = fl.GLM("binomial").fit(X, y).summary().coefficients
    (bar,) = plots.coefficients(table, ax=ax).collections[0].get_segments()
    assert_allclose(bar[:, 0], table["lower", "upper"].row(1))


def test_chinese_labels_are_drawn_with_a_font_that_has_them(ax, tmp_path):
    if canvas._family_with("京") is None:
        pytest.skip("needs a Chinese font")
    plots.confusion(np.eye(2), ["北京", "$x^$"], ax=ax, path=tmp_path / "plot.svg")
    assert "<text" not in (tmp_path / "plot.svg").read_text()
    with warnings.catch_warnings(action="error"):
        ax.figure.savefig(tmp_path / "plot.png")


def test_without_a_font_a_png_is_refused_and_an_svg_keeps_the_text(tmp_path, monkeypatch):
    monkeypatch.setattr(canvas, "_family_with", lambda letter: "DejaVu Sans" if letter < "\u2e80" else None)
    with pytest.raises(fl.InputError, match="Noto Sans CJK"):
        plots.confusion(np.eye(2), ["北京", "上海"], path=tmp_path / "plot.png")
    plots.confusion(np.eye(2), ["北京", "上海"], path=tmp_path / "plot.svg")
    assert [path.name for path in tmp_path.iterdir()] == ["plot.svg"]
    assert ">北京</text>" in (tmp_path / "plot.svg").read_text()
