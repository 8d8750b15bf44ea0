"""Features as users hold them."""

import data
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from support import TEST, TRAIN, assert_same, estimator, needs_data, rmse

from sngbm_plugins import SNGBMRegressor, explain, load_model

rng = np.random.default_rng(0)
CLEAN = pd.DataFrame(
    {
        "size": np.where(rng.random(800) < 0.1, np.nan, rng.integers(0, 50, 800)),
        "city": pd.Categorical(rng.choice(["Oslo", "Köln", "東京", None], 800)),
        "grade": pd.Categorical(rng.choice([1, 2, 10], 800)),
        "open": np.where(rng.random(800) < 0.1, np.nan, rng.random(800) < 0.5),
    }
)
Y = (
    CLEAN["size"].fillna(60) / 10
    + 2 * CLEAN.city.cat.codes
    + 3 * (CLEAN.grade == 2)
    + CLEAN.open.fillna(3)
    + rng.normal(0, 0.3, 800)
).to_numpy()
TEXT = CLEAN.assign(city=CLEAN.city.astype(object), grade=CLEAN.grade.astype(str))
NULLABLE = TEXT.astype({"size": "Int64", "city": "string", "open": "boolean"})
FORMS = {
    "strings": TEXT,
    "nullable": NULLABLE,
    "objects": NULLABLE.astype(object).where(NULLABLE.notna(), None),
    "arrow dtypes": NULLABLE.convert_dtypes(dtype_backend="pyarrow"),
    "other category order": CLEAN.assign(
        city=CLEAN.city.cat.set_categories(["東京", "unused", "Oslo", "Köln"])
    ),
    "shuffled index": CLEAN.set_axis(rng.permutation(800)),
    "polars": pl.from_pandas(NULLABLE),
    "polars categorical": pl.from_pandas(NULLABLE).cast({"city": pl.Categorical}),
    "arrow": pa.Table.from_pandas(NULLABLE),
    "arrow dictionary": pa.Table.from_pandas(CLEAN),
}


def fit(backend, X=CLEAN, y=Y, **arguments):
    return SNGBMRegressor(estimator(backend), cv=2).fit(X, y, **arguments)


@pytest.fixture(scope="module")
def clean(backend):
    return fit(backend)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_fits_and_predicts_like_the_clean_frame(backend, clean, form):
    expected = clean.predict_dist(CLEAN)
    assert rmse(expected.mean(), Y) < 0.5
    assert_same(clean.predict_dist(FORMS[form]), expected)
    assert_same(fit(backend, FORMS[form]).predict_dist(CLEAN), expected)


@pytest.mark.filterwarnings("ignore:A column-vector")
@pytest.mark.parametrize(
    "y", [list(Y), Y[:, None], pd.Series(Y, dtype="Float64"), pl.DataFrame({"y": Y}), pa.array(Y)]
)
def test_every_form_of_y(backend, clean, y):
    assert_same(fit(backend, y=y).predict_dist(CLEAN), clean.predict_dist(CLEAN))


def test_columns_are_matched_by_name(clean):
    other = CLEAN[CLEAN.columns[::-1]].assign(when=pd.Timestamp("2024-01-01"))
    assert_same(clean.predict_dist(other), clean.predict_dist(CLEAN))
    assert_same(clean.predict_dist(CLEAN.to_numpy()), clean.predict_dist(CLEAN))
    with pytest.raises(ValueError, match=r"lacks.*'grade'"):
        clean.predict(CLEAN.drop(columns="grade"))


def test_an_unseen_category_is_missing_to_the_boosters(clean):
    unseen, missing = (clean.predict_dist(CLEAN.assign(city=city)) for city in ("Lima", None))
    np.testing.assert_equal(unseen.params, missing.params)


def test_one_row_predicts_as_in_a_batch(clean):
    assert_same(clean.predict_dist(TEXT.iloc[[5]]), clean.predict_dist(CLEAN)[5])


def test_a_column_that_changed_kind_is_named(clean):
    with pytest.raises(TypeError, match="'size' holds text"):
        clean.predict(CLEAN.assign(size="big"))
    with pytest.raises(TypeError, match="'city' holds numbers"):
        clean.predict(CLEAN.assign(city=CLEAN.city.cat.codes))


@pytest.mark.parametrize("convert", [lambda X: X, pl.from_pandas, pa.Table.from_pandas])
@pytest.mark.parametrize(
    "when", [pd.Timestamp("2024-01-01"), pd.Timestamp("2024-01-01").date(), pd.Timedelta("1h")]
)
def test_a_datetime_column_is_named(convert, when):
    with pytest.raises(TypeError, match="'signed up'"):
        fit("xgboost", convert(NULLABLE.assign(**{"signed up": when})))


def test_any_column_name_is_kept(backend, clean, tmp_path):
    names = ["size [m²] <max>", 'city, "town"', "等级: {a}\n", "is open"]
    X = CLEAN.set_axis(names, axis=1)
    fit(backend, X).save_model(tmp_path / "model")
    model = load_model(tmp_path / "model")
    assert_same(model.predict_dist(X), clean.predict_dist(CLEAN))
    assert list(model.feature_names_in_) == names
    assert set(explain.importance(model).index) == set(names)
    assert model.get_booster("psi") is not None


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
def test_an_absent_sparse_entry_means_what_it_does_to_the_backend(backend, form):
    X = np.where(np.abs(TRAIN.X) < 0.3, 0, TRAIN.X)
    dense = np.where(X == 0, np.nan, X) if backend == "xgboost" else X
    expected = fit(backend, dense, TRAIN.y).predict_dist(dense)
    assert_same(fit(backend, form(X), TRAIN.y).predict_dist(form(X)), expected, 1e-6)


@pytest.mark.parametrize("convert", [np.asarray, pd.DataFrame])
def test_the_configs_missing_marker(convert):
    gaps = np.where(TRAIN.X > 0.6, np.nan, TRAIN.X)
    marked = convert(np.nan_to_num(gaps, nan=-999))
    model = SNGBMRegressor(estimator("xgboost", missing=-999), cv=2).fit(marked, TRAIN.y)
    assert_same(model.predict_dist(marked), fit("xgboost", gaps, TRAIN.y).predict_dist(gaps))
    assert np.asarray(marked).min() == -999


def test_numbers_declared_to_be_category_codes(backend):
    code = rng.integers(0, 12, (2_000, 1))
    y = 5.0 * (code[:, 0] % 2) + rng.normal(0, 0.1, 2_000)
    config = estimator(backend, max_depth=1, n_estimators=3, learning_rate=1)
    if backend == "xgboost":
        model = SNGBMRegressor(config.set_params(feature_types=["c"], max_cat_to_onehot=1)).fit(
            code, y
        )
    else:
        model = SNGBMRegressor(config).fit(code, y, categorical_feature=[0])
    assert rmse(model.predict(code), y) < 0.2


def test_the_wrong_width_is_refused(fitted):
    with pytest.raises(ValueError, match="X has 4 features"):
        fitted.predict(TEST.X[:, :4])


@needs_data
def test_ames_in_three_forms(backend):
    X, y = data.load("ames")
    strings = X.copy()
    for name in X.select_dtypes("category"):
        strings[name] = X[name].astype(object).map(str, na_action="ignore")
    expected = fit(backend, X, y).predict_dist(X)
    for form in (strings, pl.from_pandas(strings)):
        assert_same(fit(backend, form, y).predict_dist(form), expected)
