"""The splitter takes many letters in a step. Its words must be those that the table gives, one character at a time."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from nbstream.features.characters import INVISIBLE, LETTER, MARK, ROLE, ROLE_BITS, SEPARATOR, SEVERAL, TABLE
from nbstream.features.split import BLOCK_CHARACTERS, make_splitter, split, word_at
from nbstream.jit import kernel
from nbstream.jit.views import viewed

ASCII = [chr(point) for point in range(128)]
PIECES = [" ", "a", "Zy", "42", "abcde", "Q" * 17, "x" * 62, "é", "\u0301", "\u00ad", "日", "ﬁ", "½", "€", "$", "😀"]


def entries(text):
    for entry in (int(TABLE[ord(character)]) for character in text):
        if entry & ROLE == SEVERAL:
            parts = TABLE[entry >> ROLE_BITS :][:64].tolist()
            yield from parts[: parts.index(0)]
        elif entry & ROLE != INVISIBLE:
            yield entry


def expected_words(text):
    words, kind = [], SEPARATOR
    for entry in entries(text):
        role = entry & ROLE
        if role == MARK and kind != SEPARATOR:
            words[-1].append(entry - MARK + LETTER)
        elif role == kind == LETTER:
            words[-1].append(entry)
        elif role != MARK:
            words += [[entry]] if role != SEPARATOR else []
            kind = role

    def digest(word):
        return sum(entry * 257**power for power, entry in enumerate(reversed(word))) % 2**64

    return [(digest(word), digest(word[:5]) if len(word) > 5 else 0) for word in words]


@kernel
def split_all(text, splitter):
    return split(viewed(text), 0, len(text), BLOCK_CHARACTERS, True, viewed(splitter))


def found_words(text):
    data, splitter = np.array(list(text.encode()), np.uint8), make_splitter()
    count, stop = split_all(data, splitter)
    assert stop == len(data)
    return [tuple(map(int, word_at(splitter, index)[:2])) for index in range(count)]


def test_every_ascii_character_has_the_role_that_the_table_gives_it():
    for character in ASCII:
        assert found_words(f"a{character}b {character}") == expected_words(f"a{character}b {character}")


@given(st.lists(st.sampled_from(PIECES) | st.characters(codec="utf-8"), max_size=16).map("".join))
def test_words_and_stems_do_not_depend_on_where_a_step_ends(text):
    assert found_words(text) == expected_words(text)
