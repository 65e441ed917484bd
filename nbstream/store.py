"""Checkpoints: a model in one SQLite file, saved in one transaction and checked when it is loaded."""

import dataclasses
import sqlite3
import time
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from nbstream.errors import ModelError
from nbstream.features.extract import FEATURE_VERSION
from nbstream.model.journal import Difference, Journal
from nbstream.model.lesson import FORMAT, Lesson
from nbstream.model.model import Model
from nbstream.model.provenance import Provenance
from nbstream.model.settings import ModelSettings

FILE_NAME = "model.sqlite3"
_BUSY_SECONDS = 60
_CHECKSUM_MODULUS = 2**61 - 1
_SCHEMA = f"""
    PRAGMA user_version = {FORMAT};
    CREATE TABLE summary (json BLOB NOT NULL, crc INTEGER NOT NULL);
    CREATE TABLE lessons (key INTEGER PRIMARY KEY, record BLOB NOT NULL, crc INTEGER NOT NULL);
"""


class Snapshot(NamedTuple):
    """A model at one moment. Lessons never change, so another thread can write it while learning goes on."""

    settings: ModelSettings
    provenance: dict[str, Any]
    lessons: dict[int, Lesson]

    @staticmethod
    def of(model: Model) -> "Snapshot":
        return Snapshot(model.settings, model.provenance.as_json(), model.lessons.copy())


class Update(NamedTuple):
    """The same, with only the lessons that differ from those of the checkpoint from which the model was opened."""

    settings: ModelSettings
    provenance: dict[str, Any]
    differences: dict[int, Difference]

    @staticmethod
    def of(model: Model) -> "Update":
        assert model.journal is not None
        return Update(model.settings, model.provenance.as_json(), model.journal.differences())

    def settle(self, model: Model) -> None:
        """Once the checkpoint has it."""
        assert model.journal is not None
        model.journal.settle(self.differences)


class Checkpoint:
    """Any number of processes may load from a folder; one at a time may save, inside `locked`."""

    def __init__(self, folder: str | Path, name: str = FILE_NAME) -> None:
        self.folder = Path(folder)
        self.file = self.folder / name
        self.saved_at: float | None = None
        self._summary: dict[str, Any] = {}  # as it was last read or written

    @staticmethod
    def at(path: Path) -> "Checkpoint":
        """In a folder, or in a file of any name."""
        return Checkpoint(path) if path.is_dir() else Checkpoint(path.parent, path.name)

    def exists(self) -> bool:
        return self.file.exists()

    def require(self) -> None:
        if not self.exists():
            raise ModelError(f"there is no model in {self.folder}; make one with `nbstream train`")

    @contextmanager
    def locked(self) -> Iterator[None]:
        import filelock  # slow to import, and readers never need it

        lock = filelock.FileLock(self.folder / "lock", blocking=False, mode=0o600)
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock.acquire()
        except filelock.Timeout:
            raise ModelError(
                f"{self.folder} is in use by another nbstream process. Give each daemon a folder of its own; "
                "to teach a running one, use `nbstream correct`"
            ) from None
        except OSError as error:
            raise ModelError(f"cannot write to the model folder {self.folder}: {error.strerror}") from None
        try:
            yield
        finally:
            lock.release()

    def read(self) -> Snapshot:
        """What is stored, in this format or an earlier one. Raises ModelError unless it is whole."""
        self.require()
        try:
            with closing(self._connect(self.file)) as database:
                database.execute("BEGIN")
                summary = self._read_summary(database)
                rows = database.execute("SELECT * FROM lessons")
                lessons = {key % 2**64: Lesson.decode(_checked(record, crc)) for key, record, crc in rows}
            if len(lessons) != summary["lessons"] or summary["checksum"] not in (None, _checksum(lessons)):
                raise ValueError("its lessons do not add up")
        except (sqlite3.Error, ValueError, TypeError) as error:
            raise self._unreadable(error) from None
        self._summary, self.saved_at = summary, self.file.stat().st_mtime
        return Snapshot(ModelSettings(**summary["settings"]), summary["provenance"], lessons)

    def load(self, **changes: Any) -> Model:
        """The stored model, with any `changes` to its settings."""
        settings, provenance, lessons = self.read()
        if changes.get("mode", settings.mode) != settings.mode:
            raise ModelError(f"the model in {self.folder} has mode {settings.mode}, not {changes['mode']}")
        model = Model(dataclasses.replace(settings, **changes))
        model.provenance = Provenance.of(provenance)
        for key, lesson in sorted(lessons.items(), key=lambda item: item[1].written):
            model.put(key, lesson)
        return model

    def open(self, **changes: Any) -> Model:
        """The stored model, or an empty one if none was ever saved, for a caller who will `keep` its changes."""
        model = self.load(**changes) if self.exists() else Model(ModelSettings(**changes))
        model.journal = Journal()
        return model

    def is_current(self, model: Model) -> bool:
        """For the model that `open` gave, as is the next."""
        if model.journal or not (self._summary and self.exists()):
            return False
        stored = ModelSettings(**self._summary["settings"]), self._summary["provenance"]
        return stored == (model.settings, model.provenance.as_json())

    def keep(self, model: Model) -> None:
        """Write whatever has changed. On ModelError, here and below, the file is as it was."""
        if not self.is_current(model):
            if not self.update(update := Update.of(model)):
                self.save(Snapshot.of(model))
            update.settle(model)

    def update(self, update: Update) -> bool:
        """Returns False, with nothing written, where the file has to be saved anew."""
        with self._saving():
            if self._summary.get("checksum") is None or self._stored_summary() != self._summary:
                return False
            stale = {key: stored for key, (stored, _) in update.differences.items() if stored}
            fresh = {key: held for key, (_, held) in update.differences.items() if held}
            # SQLite can leave old bytes in a page, and an erased name must be nowhere in the file.
            if any(key in fresh and lesson.names - {None} - fresh[key].names for key, lesson in stale.items()):
                return False
            count = self._summary["lessons"] + len(fresh) - len(stale)
            summary = _summary(update, count, self._summary["checksum"] + _checksum(fresh) - _checksum(stale))
            with closing(self._connect(self.file)) as database:
                _write(database, [key for key in stale if key not in fresh], fresh, summary)
        self._summary, self.saved_at = summary, time.time()
        return True

    def save(self, snapshot: Snapshot) -> None:
        """Replace the file, unless it is a newer release's."""
        summary = _summary(snapshot, len(snapshot.lessons), _checksum(snapshot.lessons))
        with self._saving():
            self._stored_summary()
            self._create(snapshot.lessons, summary)
        self._summary, self.saved_at = summary, time.time()

    @contextmanager
    def _saving(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError, ValueError, TypeError) as error:
            raise ModelError(f"cannot save {self.file}: {error}") from None

    def _stored_summary(self) -> dict[str, Any] | None:
        if not (self.exists() and self.file.stat().st_size):
            return None
        with closing(self._connect(self.file)) as database:
            return self._read_summary(database)

    def _create(self, lessons: dict[int, Lesson], summary: dict[str, Any]) -> None:
        """The file gets its name only once it is whole, so an empty one always means damage."""
        draft = Path(f"{self.file}.new")
        for leftover in (draft, Path(f"{draft}-journal"), Path(f"{self.file}-journal")):
            leftover.unlink(missing_ok=True)
        try:
            draft.touch(mode=0o600)
            with closing(self._connect(draft)) as database:
                database.executescript(f"PRAGMA journal_mode = OFF; {_SCHEMA}")
                _write(database, [], lessons, summary)
            draft.replace(self.file)
        finally:
            draft.unlink(missing_ok=True)  # on a full disk, half a copy would only make it worse

    @staticmethod
    def _connect(file: Path) -> sqlite3.Connection:
        return sqlite3.connect(f"{file.resolve().as_uri()}?mode=rw", uri=True, timeout=_BUSY_SECONDS)

    def _read_summary(self, database: sqlite3.Connection) -> dict[str, Any]:
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if version > FORMAT:
            raise ModelError(f"{self.file} has format {version}, from a newer nbstream; this one reads {FORMAT}")
        summary: dict[str, Any] = orjson.loads(_checked(*database.execute("SELECT * FROM summary").fetchone()))
        if summary["feature_version"] > FEATURE_VERSION:
            raise ModelError(
                f"{self.file} has feature version {summary['feature_version']}, from a newer nbstream; "
                f"this one has {FEATURE_VERSION}"
            )
        if "recipe" in summary:  # format 1
            provenance = Provenance(writers=summary["origins"]).as_json()
            summary |= {"settings": summary["recipe"], "provenance": provenance, "checksum": None}
        return summary

    def _unreadable(self, error: Exception) -> ModelError:
        if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CANTOPEN", "SQLITE_BUSY", "SQLITE_READONLY")):
            return ModelError(f"cannot read {self.file}: {error}")
        return ModelError(
            f"{self.file} is damaged ({error}). Restore a copy, or move it away: "
            "the daemon then rebuilds the model from the lessons topic"
        )


def _summary(state: Snapshot | Update, lessons: int, checksum: int) -> dict[str, Any]:
    return {
        "feature_version": FEATURE_VERSION,
        "settings": dataclasses.asdict(state.settings),
        "provenance": state.provenance,
        "lessons": lessons,
        "checksum": checksum % _CHECKSUM_MODULUS,
    }


def _checked(record: bytes, crc: int) -> bytes:
    if zlib.crc32(record) != crc:
        raise ValueError("a checksum is wrong")
    return record


def _checksum(lessons: dict[int, Lesson]) -> int:
    """Covers what the rows' own checksums cannot: their keys, and that all are from one save."""
    return sum([key * lesson.written for key, lesson in lessons.items()]) % _CHECKSUM_MODULUS


def _write(database: sqlite3.Connection, gone: list[int], fresh: dict[int, Lesson], summary: dict[str, Any]) -> None:
    def signed(key: int) -> int:
        return key - 2**64 if key >= 2**63 else key

    database.execute("PRAGMA secure_delete = ON")
    with database:
        database.executemany("DELETE FROM lessons WHERE key = ?", ((signed(key),) for key in gone))
        rows = ((key, fresh[key % 2**64].encode()) for key in sorted(map(signed, fresh)))
        database.executemany("REPLACE INTO lessons VALUES (?, ?, ?)", ((*row, zlib.crc32(row[1])) for row in rows))
        text = orjson.dumps(summary)
        database.execute("DELETE FROM summary")
        database.execute("INSERT INTO summary VALUES (?, ?)", (text, zlib.crc32(text)))
