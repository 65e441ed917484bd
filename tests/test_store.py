"""Checkpoints open whole, or not at all."""

import contextlib
import random
import sqlite3
import stat
import tempfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nbstream import Classifier, ModelError
from nbstream.store import Checkpoint, Update
from tests.support.mail import mails

TEST = [mail.message for mail in mails(50, seed=3)]


def test_a_loaded_model_is_the_saved_one_and_can_still_forget(trained, tmp_path):
    version, folder = trained.version, tmp_path / "odd name?#%" / "model"
    trained.save(folder)
    trained.learn(TEST[0], "third")
    trained.save(folder)
    loaded = Classifier.load(folder)
    assert loaded.classify_many(TEST) == trained.classify_many(TEST)
    assert loaded.forget(TEST[0])
    assert loaded.version == version
    assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in [folder, *folder.iterdir()]} == {0}


def test_a_checkpoint_holds_no_mail_text(trained, tmp_path):
    trained.save(tmp_path)
    content = (tmp_path / "model.sqlite3").read_bytes()
    assert b"spam" in content
    assert not [word for word in (b"lottery", b"example", "发票".encode()) if word in content]


def test_damage_is_never_loaded_as_another_model(trained, tmp_path):
    trained.save(tmp_path)
    file, rng, refusals = tmp_path / "model.sqlite3", random.Random(0), 0
    whole = file.read_bytes()
    cuts = [whole[:size] for size in (0, 10, 4096, len(whole) // 2, len(whole) - 4096)]
    offsets = [*range(0, 100, 4), *rng.sample(range(len(whole)), 60)]
    for damaged in [*cuts, *(whole[:at] + rng.randbytes(8) + whole[at + 8 :] for at in offsets)]:
        file.write_bytes(damaged)
        try:
            assert Classifier.load(tmp_path).version == trained.version  # the damage fell on unused bytes
        except ModelError as error:
            refusals += 1
            assert str(file) in str(error)
    assert refusals > 40


def test_a_newer_format_is_refused_and_never_overwritten(trained, tmp_path):
    trained.save(tmp_path)
    with contextlib.closing(sqlite3.connect(tmp_path / "model.sqlite3")) as database:
        database.execute("PRAGMA user_version = 3")
    for attempt in (Classifier.load, trained.save):
        with pytest.raises(ModelError, match="format 3, from a newer nbstream"):
            attempt(tmp_path)


def test_a_missing_model_says_how_to_make_one(tmp_path):
    with pytest.raises(ModelError, match="nbstream train"):
        Classifier.load(tmp_path / "nowhere")


STEPS = st.tuples(st.sampled_from(["ham", "spam", None, "begin", "finish", "fail"]), st.integers(0, 3))


@given(st.lists(STEPS, max_size=25))
def test_updates_that_overlap_with_learning_or_fail_leave_the_model_as_it_was_when_they_began(steps):
    with tempfile.TemporaryDirectory() as folder:
        model = (checkpoint := Checkpoint(folder)).open(max_megabytes=0.003)  # so that lessons expire too
        checkpoint.keep(model)
        classifier, begun = Classifier.of(model), None
        for step, number in steps:
            if step == "begin":
                begun = begun or (Update.of(model), model.lessons.copy())
            elif step == "finish" and begun:
                assert checkpoint.update(begun[0])
                begun[0].settle(model)
                assert Checkpoint(folder).read().lessons == begun[1]
            elif step in ("ham", "spam"):
                classifier.learn(TEST[number], step)
            elif step is None:
                classifier.forget(TEST[number])
            begun = None if step in ("finish", "fail") else begun
        checkpoint.keep(model)
        assert checkpoint.is_current(model)
        assert Checkpoint(folder).read().lessons == model.lessons


def test_a_file_that_was_swapped_meanwhile_is_saved_whole(trained, tmp_path):
    model = (checkpoint := Checkpoint(tmp_path)).open()
    Classifier.of(model).learn(TEST[0], "ham")
    checkpoint.keep(model)
    trained.save(tmp_path)
    Classifier.of(model).learn(TEST[1], "spam")
    checkpoint.keep(model)
    assert Classifier.load(tmp_path).version == model.version
