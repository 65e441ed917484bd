"""How a model differs from its checkpoint, so that saving it takes only as long as its changes need."""

from collections.abc import Mapping
from typing import NamedTuple

from nbstream.model.lesson import Lesson


class Difference(NamedTuple):
    stored: Lesson | None
    held: Lesson | None


class Journal:
    def __init__(self) -> None:
        self._differences: dict[int, Difference] = {}

    def __len__(self) -> int:
        return len(self._differences)

    def note(self, key: int, earlier: Lesson | None, lesson: Lesson | None) -> None:
        stored = self._differences.pop(key)[0] if key in self._differences else earlier
        if stored is not lesson:
            self._differences[key] = Difference(stored, lesson)

    def differences(self) -> dict[int, Difference]:
        return self._differences.copy()

    def settle(self, saved: Mapping[int, Difference]) -> None:
        """These differences have been saved. The model may have changed again meanwhile."""
        for key, (stored, written) in saved.items():
            held = self._differences.pop(key).held if key in self._differences else stored
            self.note(key, written, held)
