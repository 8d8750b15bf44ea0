"""Saving, loading, and files that are not what they should be."""

import io
import json
import os
import pickle
import tracemalloc
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.model_selection import KFold
from support import FIXTURES, FORMAT_1, FORMAT_1_ROWS, TEST, TRAIN, assert_same, estimator

from sngbm_plugins import ModelFileError, SNGBMRegressor, load_model
from sngbm_plugins._model.file import from_bytes


def saved_bytes(backend):
    return (FIXTURES / f"format1_{backend}.sngbm").read_bytes()


def rezipped(data, name, change):
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(buffer, "w") as target:
        for member in source.namelist():
            content = source.read(member)
            content = change(content) if member.startswith(name) else content
            target.writestr(member, content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def test_a_model_comes_back_whole(backend, tmp_path):
    config = estimator(backend, early_stopping_rounds=3, max_depth=np.int64(4), n_estimators=200)
    model = SNGBMRegressor(config, cv=KFold(3), booster_params={"psi": {"max_depth": 2}})
    model.fit(TRAIN.X, TRAIN.y + 1e9, eval_set=[(TEST.X, TEST.y + 1e9)])
    model.save_model(tmp_path / "model.sngbm")
    for again in (load_model(tmp_path / "model.sngbm"), pickle.loads(pickle.dumps(model))):
        assert_same(again.predict_dist(TEST.X), model.predict_dist(TEST.X))
        assert (again.best_iteration, again.evals_result_) == (
            model.best_iteration,
            model.evals_result_,
        )
        assert np.array_equal(again.feature_importance("psi"), model.feature_importance("psi"))
        assert clone(again).estimator.max_depth == 4
        assert again.booster_params == model.booster_params
    assert os.listdir(tmp_path) == ["model.sngbm"]
    with zipfile.ZipFile(tmp_path / "model.sngbm") as archive:
        json.loads(archive.read("model.json"), parse_constant=pytest.fail)


def test_format_1_still_opens(backend):
    expected = json.loads((FIXTURES / "format1_expected.json").read_text())
    model, X = load_model(FIXTURES / f"format1_{backend}.sngbm"), pd.DataFrame(expected["X"])
    quantiles = model.predict_quantiles(X, [0.05, 0.5, 0.95])
    np.testing.assert_allclose(quantiles, expected[backend]["quantiles"], rtol=1e-5)
    np.testing.assert_allclose(
        model.feature_importance("psi"), expected[backend]["gain"], rtol=1e-5
    )
    assert model.get_booster("psi") is not None


@pytest.mark.parametrize("family", sorted(FORMAT_1.keys() - {"spark"}))
def test_every_family_of_format_1_predicts_as_it_did(family, tmp_path):
    rows, model = FORMAT_1_ROWS[:5], load_model(FIXTURES / "format1" / f"{family}.sngbm")
    model.save_model(tmp_path / "again")
    for opened in (model, load_model(tmp_path / "again")):
        dist = opened.predict_dist(rows)
        found = [
            *dist.ppf([[0.05], [0.5], [0.95]]),
            dist.mean(),
            dist.std(),
            dist.logpdf(rows[family]),
        ]
        np.testing.assert_allclose(np.transpose(found), FORMAT_1[family], rtol=1e-6)


def test_a_failed_save_keeps_the_earlier_file(fitted, tmp_path, monkeypatch):
    def disk_full(_):
        raise OSError("No space left on device")

    (tmp_path / "model").write_bytes(b"earlier")
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="No space"):
        fitted.save_model(tmp_path / "model")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"earlier"]


def test_a_pipe_is_written_to_and_stays_a_pipe(fitted, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor(1) as pool:
        read = pool.submit(pipe.read_bytes)
        fitted.save_model(pipe)
    assert pipe.is_fifo() and from_bytes(read.result())[0].rounds == 30


def test_a_newer_file_says_to_upgrade(backend):
    newer = rezipped(saved_bytes(backend), "manifest", lambda m: m.replace(b'n": 1', b'n": 4'))
    with pytest.raises(ModelFileError, match=r"version 4.*upgrade"):
        from_bytes(newer)


def test_foreign_files(fitted, tmp_path):
    fitted.get_booster("mu").save_model(tmp_path / "booster.json")
    (tmp_path / "pickle").write_bytes(pickle.dumps(fitted))
    (tmp_path / "empty").touch()
    np.savez(tmp_path / "other.npz", a=1)
    for path in tmp_path.iterdir():
        with pytest.raises(ModelFileError, match="not an sngbm-plugins model"):
            load_model(path)


def test_a_zip_bomb_is_not_unpacked():
    bomb = rezipped(saved_bytes("xgboost"), "mu", lambda _: bytes(100 * 2**20))
    with pytest.raises(ModelFileError, match="would unpack"):
        from_bytes(bomb)


@given(share=st.floats(0, 0.999))
def test_a_truncated_file_is_refused(backend, share):
    data = saved_bytes(backend)
    with pytest.raises(ModelFileError):
        from_bytes(data[: int(share * len(data))])


def overwrite(data, share, junk):
    at = int(share * len(data))
    return data[:at] + junk + data[at + len(junk) :]


@settings(max_examples=300)
@given(
    member=st.sampled_from([None, "manifest", "model", "mu", "psi"]),
    share=st.floats(0, 1),
    junk=st.binary(min_size=1, max_size=12),
)
def test_an_altered_file_is_refused_or_unharmed(backend, member, share, junk):
    data = saved_bytes(backend)
    if member is None:
        altered = overwrite(data, share, junk)
    else:
        altered = rezipped(data, member, lambda content: overwrite(content, share, junk))
    try:
        model, _ = from_bytes(altered)
    except ModelFileError:
        return
    X, original = np.ones((1, len(model.schema.columns))), from_bytes(data)[0]
    assert_same(model.distribution(X, {}), original.distribution(X, {}))


def test_a_huge_file_is_refused_without_being_read(tmp_path, monkeypatch, fitted):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(2**33)
    tracemalloc.start()
    with pytest.raises(ModelFileError, match="not an sngbm-plugins model"):
        load_model(tmp_path / "huge")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**22
    fitted.save_model(tmp_path / "model")
    monkeypatch.setattr("sngbm_plugins._model.file.MAX_UNPACKED_BYTES", 10_000)
    with pytest.raises(ModelFileError, match="more than 10000 bytes"):
        load_model(tmp_path / "model")
    with pytest.raises(ValueError, match="holds at most"):
        fitted.save_model(tmp_path / "model")
