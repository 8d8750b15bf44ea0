import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from support import TEST, TRAIN, estimator

from sngbm_plugins import SNGBMRegressor, families, metrics, plot

TRUE = families.Normal().distribution({"mu": TEST.mu, "psi": np.log(TEST.sigma)})
NARROW = families.Normal().distribution({"mu": TEST.mu, "psi": np.log(TEST.sigma / 2)})


@pytest.fixture
def ax():
    figure, ax = plt.subplots()
    yield ax
    figure.canvas.draw()
    plt.close(figure)


def test_interval_band(ax):
    x = pd.Series(TEST.X[:50, 0], name="from $1 to $2^")
    assert plot.interval_band(TRUE[:50], x, TEST.y[:50], ax=ax) is ax
    np.testing.assert_allclose(ax.lines[0].get_ydata(), TEST.mu[np.argsort(x)])
    top = ax.collections[0].get_paths()[0].vertices[:, 1].max()
    assert top == pytest.approx(TRUE[:50].ppf(0.95).max())


def test_calibration_curve(ax):
    plot.calibration_curve(TEST.y, {"true": TRUE, "_narrow": NARROW}, ax=ax)
    _, true, narrow = (line.get_xydata() for line in ax.lines)
    np.testing.assert_allclose(true[:, 1], true[:, 0], atol=0.02)
    assert np.all(narrow[:, 1] < narrow[:, 0])
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [
        "perfect",
        "true",
        "_narrow",
    ]


def test_pit_histogram_shows_overconfidence_as_a_u(ax):
    heights = [bar.get_height() for bar in plot.pit_histogram(TEST.y, NARROW, 10, ax=ax).patches]
    assert min(heights[0], heights[-1]) > 2 and max(heights[3:7]) < 0.7


def test_accuracy_by_uncertainty(ax):
    plot.accuracy_by_uncertainty(TEST.y, TRUE, ax=ax)
    expected = metrics.accuracy_by_uncertainty(TEST.y, TRUE).accuracy
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), expected)


def test_pinball_by_quantile(ax):
    plot.pinball_by_quantile(TEST.y, {"true": TRUE, "narrow": NARROW}, [0.05, 0.95], ax=ax)
    assert np.all(ax.lines[0].get_ydata() < ax.lines[1].get_ydata())


def test_importance_keeps_a_variance_feature_and_its_name(ax):
    X = pd.DataFrame(TRAIN.X, columns=["a", "b", r"$\bad{$", "d", "e"])
    plot.importance(SNGBMRegressor(estimator("xgboost")).fit(X, TRAIN.y), top=2, ax=ax)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["a", r"\$\bad{\$"]


def test_learning_curve(ax, backend, fitted):
    model = SNGBMRegressor(estimator(backend, early_stopping_rounds=3))
    plot.learning_curve(model.fit(TRAIN.X, TRAIN.y, eval_set=[(TEST.X, TEST.y)]), ax=ax)
    assert list(ax.lines[0].get_ydata()) == next(iter(model.evals_result_.values()))["nll"]
    with pytest.raises(ValueError, match="eval_set"):
        plot.learning_curve(fitted, ax=ax)
