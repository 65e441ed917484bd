"""What a release stored still opens, and mail still hashes as it did then.

formats/N holds what format N wrote. Never remake it: a failure here calls for a new version and a migration.
"""

import json
from pathlib import Path

import pytest

from nbstream import Classifier

FOLDER = Path(__file__).with_name("formats") / "1"
MESSAGES = [json.loads(line) for line in (FOLDER / "messages.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("mode", ["mail", "multinomial", "bernoulli"])
def test_a_stored_model_knows_its_messages_by_the_same_hashes(mode):
    stored = Classifier.load(FOLDER / mode)
    lessons = sorted(stored.model.lessons.values(), key=lambda lesson: lesson.written)
    for message, lesson in zip(MESSAGES, lessons, strict=True):
        today = Classifier(mode)
        today.learn(message, message["label"])
        assert (lesson.label, lesson.features) == (
            message["label"],
            *(e.features for e in today.model.lessons.values()),
        )
        assert stored.forget(message)
    assert stored.version == Classifier(mode).version
