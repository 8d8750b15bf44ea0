import numpy as np
import pandas as pd
import pytest
from scipy import stats

from sngbm_plugins.datasets import make_forecast_task, make_sme_revenue


def test_the_panel_is_seeded_and_has_its_true_distribution():
    panel = make_sme_revenue(300, 12)
    pd.testing.assert_frame_equal(panel, make_sme_revenue(300, 12))
    assert not panel.equals(make_sme_revenue(300, 12, random_state=1))
    assert stats.kstest((np.log(panel.target) - panel.mu) / panel.sigma, "norm").pvalue > 0.01
    assert panel.sigma.max() > 5 * panel.sigma.min()


def history(entity, values):
    dates = pd.date_range("2020-01-01", periods=len(values), freq="MS")
    return pd.DataFrame({"entity": entity, "date": dates, "target": values}).dropna()


PANEL = pd.concat(
    [
        history("steady", np.arange(1.0, 19)),
        history("gap", [*[5] * 3, None, *[5] * 14]),
        history("closed", [5] * 12),
    ]
).sample(frac=1, random_state=0)


def test_lags_follow_the_calendar():
    task = make_forecast_task(PANEL).known()
    assert list(task.entity) == ["steady"] and list(task.y) == [sum(range(13, 19))]
    assert task.X.loc[0, ["lag_1", "lag_12", "mean_3"]].tolist() == [12 / 6.5, 1 / 6.5, 11]
    assert task.origin[0] == np.datetime64("2020-12-01")


def test_a_closure_can_count_as_zero():
    task = make_forecast_task(PANEL, keep_zeros=True).known()
    assert dict(zip(task.entity, task.y, strict=True)) == {"closed": 0, "steady": 93}


@pytest.mark.parametrize("step", ["D", "7D", "28D", "ME", "QS", "YE"])
def test_any_regular_period_gives_the_monthly_task(step):
    months = pd.date_range("2020-01-01", periods=18, freq="MS")
    dates = dict(zip(months, pd.date_range("2020-01-01", periods=18, freq=step), strict=True))
    monthly, other = (
        make_forecast_task(p, horizon=2) for p in (PANEL, PANEL.assign(date=PANEL.date.map(dates)))
    )
    pd.testing.assert_frame_equal(monthly.X, other.X)
    np.testing.assert_array_equal(monthly.y, other.y)


def test_with_short_histories_every_active_entity_is_forecast():
    panel = pd.concat([PANEL, history("new", [None] * 17 + [7]), history("idle", [0] * 18)]).astype(
        {"target": float}
    )
    task = make_forecast_task(panel, keep_zeros=True, short_histories=True)
    latest = task[task.origin == task.origin.max()]
    assert dict(zip(latest.entity, latest.X.known_lags, strict=True)) == {
        "gap": 12,
        "idle": 12,
        "new": 1,
        "steady": 12,
    }


def test_no_training_outcome_lies_after_a_test_origin():
    train, test = make_forecast_task(make_sme_revenue(5, 37)).split()
    assert (len(train), len(test)) == (50, 25)
    assert train.origin.max().astype("datetime64[M]") + 6 == test.origin.min()


def test_unusable_panels_are_explained():
    with pytest.raises(ValueError, match="repeat an entity's period"):
        make_forecast_task(pd.concat([PANEL, PANEL.iloc[:1]]))
    with pytest.raises(ValueError, match="no rows"):
        make_forecast_task(PANEL.iloc[:0])
    with pytest.raises(ValueError, match="infinite in 1 row"):
        make_forecast_task(PANEL.replace({"target": {18.0: np.inf}}))
    with pytest.raises(ValueError, match="needs 7 origins"):
        make_forecast_task(PANEL).split()
