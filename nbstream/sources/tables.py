"""Files with a message in each row: JSON Lines, and CSV as spreadsheets save it."""

import csv
import itertools
from collections.abc import Iterator
from typing import IO, Any

import orjson

from nbstream.errors import MessageError, SourceError
from nbstream.mail.message import MAX_MESSAGE_BYTES, read_message
from nbstream.sources.item import Columns, Item

_MAX_LINE = 2 * MAX_MESSAGE_BYTES
_TITLE_LINES = 20
_DELIMITERS = ",;\t|"
# For each key of a message object, the column names that mean it, the surest first.
_COLUMN_NAMES = {
    "label": ["label", "class", "category"],
    "text": ["text", "body", "message", "content"],
    "subject": ["subject"],
    "from": ["from", "sender"],
    "html": ["html"],
    "raw": ["raw"],
    "raw_base64": ["raw_base64"],
    "message_id": ["message_id"],
}
_NOT_CONTENT = {"label", "from", "message_id"}


def lines_of(text: IO[str], name: str) -> Iterator[str]:
    for number in itertools.count(1):
        try:
            line = text.readline(_MAX_LINE)
        except UnicodeDecodeError:
            line = "\0"
        if "\0" in line:
            raise SourceError(f'{name} is not UTF-8, or holds a NUL; save it as UTF-8 (in a spreadsheet: "CSV UTF-8")')
        if len(line) == _MAX_LINE:
            raise SourceError(f"{name}:{number}: the line is longer than the limit of {_MAX_LINE:,} characters")
        if not line:
            return
        yield line


def read_json_lines(text: IO[str], name: str, columns: Columns) -> Iterator[Item]:
    for number, line in enumerate(lines_of(text, name), 1):
        if line.isspace():
            continue
        try:
            row = orjson.loads(line)
        except orjson.JSONDecodeError as error:
            raise SourceError(f"{name}:{number}: not one JSON object on a line of its own ({error.msg})") from None
        if not isinstance(row, dict):
            raise SourceError(f"{name}:{number}: each line must be a JSON object")
        row = {_plain(key): value for key, value in row.items()}
        if columns.text:
            row["text"] = row.pop(_plain(columns.text), None)
        label = row.pop(_plain(columns.label or "label"), None)
        yield _item(f"{name}:{number}", row, str(label) if isinstance(label, int) else label)


def read_csv(text: IO[str], name: str, columns: Columns) -> Iterator[Item]:
    csv.field_size_limit(MAX_MESSAGE_BYTES)
    lines = lines_of(text, name)
    header_line, delimiter, width, places = _find_header(lines, name, columns)
    rows = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=True)
    while True:
        place = f"{name}:{header_line + rows.line_num + 1}"
        try:
            row = next(rows)
        except StopIteration:
            return
        except csv.Error as error:
            raise SourceError(f"{place}: a quotation mark is out of place, or a cell is too large ({error})") from None
        if not "".join(row).strip():
            continue
        if len(row) <= max(places.values()) or "".join(row[width:]).strip():
            raise SourceError(
                f"{place}: the row has {len(row)} cells and the header {width}; "
                f"text that holds {delimiter!r} or a line break needs quotation marks"
            )
        message = {key: row[column] for key, column in places.items()}
        yield _item(place, message, message.pop("label", "").strip() or None)


def _find_header(lines: Iterator[str], name: str, columns: Columns) -> tuple[int, str, int, dict[str, int]]:
    """The header's line number, its delimiter and width, and the column of each key. Titles are passed over."""
    asked = {key: _plain(column) for key, column in columns._asdict().items() if column}
    names = _COLUMN_NAMES | {key: [column] for key, column in asked.items()}
    for number, line in enumerate(itertools.islice(lines, _TITLE_LINES), 1):
        splits = [(next(csv.reader([line], delimiter=d, skipinitialspace=True), []), d) for d in _DELIMITERS]
        cells, delimiter = max(splits, key=lambda split: len(split[0]))
        cells = list(map(_plain, cells))
        found = {key: [cells.index(each) for each in wanted if each in cells] for key, wanted in names.items()}
        places = {key: indexes[0] for key, indexes in found.items() if indexes}
        if places.keys() - _NOT_CONTENT and places.keys() >= asked.keys():
            if twice := [cells[column] for column in places.values() if cells.count(cells[column]) > 1]:
                raise SourceError(f"{name}:{number}: two columns are called {twice[0]}")
            return number, delimiter, len(cells), places
    raise SourceError(
        f"{name}: found no header row with {' and '.join(asked.values()) or 'a column called Text, Subject or Raw'}; "
        "name the columns with --text-column and --label-column"
    )


def _plain(name: str) -> str:
    return "_".join(name.lower().replace("-", " ").split())


def _item(place: str, message: dict[str, Any], label: Any) -> Item:
    try:
        read_message(message)
    except MessageError as error:
        raise SourceError(f"{place}: {error}") from None
    return Item(place, message, label)
