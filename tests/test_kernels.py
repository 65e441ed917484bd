"""Kernels cannot write out of bounds, take linear time, and are compiled again when their source changes."""

import ast
import ctypes
import mmap
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nbstream
from nbstream.features.extract import extract
from nbstream.jit import kernel
from nbstream.jit.buffers import Overflow, copy, store, with_room
from nbstream.jit.simd import (
    HASHED_BYTES,
    VECTOR_BYTES,
    find,
    finder,
    hasher,
    lowest_bit,
    marker,
    read_word,
    sequence_finder,
)
from nbstream.jit.views import viewed
from nbstream.mail import render
from tests.support.mail import mails
from tests.support.reading import mail, words
from tests.test_mail import DAMAGED

PACKAGE = Path(nbstream.__file__).parent
GUARD = 0x5A
COMPILED = {"kernel", "brief_kernel", "large_kernel", "helper", "apart"}


def unchecked_writes(source):
    """The lines on which compiled code writes to an array for itself."""
    for function in ast.walk(ast.parse(source)):
        if COMPILED & {getattr(name, "id", None) for name in getattr(function, "decorator_list", [])}:
            for node in ast.walk(function):
                is_assigned = isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store)
                called = getattr(node, "func", None)
                if is_assigned or getattr(called, "id", getattr(called, "attr", None)) in (
                    "move",
                    "fill",
                    "put",
                    "sort",
                ):
                    yield node.lineno


def test_the_reader_writes_only_through_the_checked_functions():
    for planted in ("out[size] = 1", "a, out[i] = 1, 2", "out[i] += 1", "out[a:b] = data", "move(data, 0, 9, out, 0)"):
        assert list(unchecked_writes(f"@helper\ndef write(out):\n    {planted}")) == [3]
    files = [*PACKAGE.glob("mail/**/*.py"), *PACKAGE.glob("features/**/*.py")]
    assert len(files) > 20
    assert [f"{file}:{line}" for file in files for line in unchecked_writes(file.read_text())] == []


@kernel
def write_both(data, out, index, size):
    store(out, index, 1)
    copy(data, 0, len(data), out, size)


@pytest.mark.parametrize(("index", "size"), [(4, 0), (-1, 0), (0, 3), (0, -1)])
def test_a_write_that_does_not_fit_is_refused(index, size):
    memory = np.full(12, GUARD, np.uint8)
    write_both(np.ones(2, np.uint8), memory[4:8], 3, 2)
    with pytest.raises(Overflow):
        write_both(np.ones(2, np.uint8), memory[4:8], index, size)
    assert {*memory[:4], *memory[8:]} == {GUARD}


find_stop, find_run = finder(b" ;\xff"), sequence_finder(b"a;", b"\x80Az", b"z" * 15)
mark_stops, hash_digits = marker((0, 32), (0x80, 0xFF)), hasher(257)


@kernel
def scan(array, at, end):
    data, marks = viewed(array), mark_stops(array, at, end)
    found = find(data, at, end, 0), find_stop(data, at, end), find_run(data, at, end), marks, lowest_bit(marks)
    return found, read_word(data, at, end), hash_digits(data, at, min(end, at + HASHED_BYTES))


@given(st.lists(st.tuples(st.sampled_from(b"aAzZ@[\0\x80\t;\xff"), st.sampled_from([1, 1, 1, 14, 40]))), st.data())
def test_vector_instructions_do_what_their_python_says(runs, choices):
    content = [byte for byte, count in runs for _ in range(count)]
    end = len(content) - choices.draw(st.integers(0, len(content)))
    arguments = np.array(content, np.uint8), choices.draw(st.integers(0, end)), end
    assert scan(*arguments) == scan.py_func(*arguments)


def test_vectors_are_not_read_past_the_end_of_an_array():
    """The memory after it is made unreadable, so such a read would end the process."""
    memory = np.frombuffer(mmap.mmap(-1, 2 * mmap.PAGESIZE), np.uint8)
    readable, guard = memory[: mmap.PAGESIZE], ctypes.c_void_p(memory[mmap.PAGESIZE :].ctypes.data)
    assert ctypes.CDLL(None).mprotect(guard, mmap.PAGESIZE, 0) == 0
    readable[:] = ord("a")
    for size in range(1, 3 * VECTOR_BYTES):
        assert scan(readable[-size:], 0, size) == scan.py_func(readable[-size:], 0, size)


def test_growing_has_an_end():
    with pytest.raises(Overflow):
        with_room(lambda scale: write_both(np.ones(999, np.uint8), np.empty(scale, np.uint8), 0, 0))


def test_text_that_triples_in_utf8_is_read_whole():
    assert words(mail(b"\x80" * 20_000 + b" last", "Content-Type: text/plain; charset=cp1252")) == {"€", "€€", "last"}


SAMPLES = [
    mail(b"\x80\x99 " * 700, "Content-Type: text/html; charset=cp1252"),
    *(m for m in DAMAGED.values() if len(m) < 2000),
]


@given(
    st.lists(st.sampled_from(SAMPLES), min_size=1, max_size=3), st.sampled_from(["out", "scratch"]), st.integers(2, 16)
)
def test_a_buffer_that_was_made_too_small_changes_nothing(messages, name, divisor):
    make_buffers, guards = render.make_buffers, []

    def too_small(*arguments):
        buffers = make_buffers(*arguments)
        memory = getattr(buffers, name)
        memory[:] = GUARD
        guards.append(memory[len(memory) // divisor :])
        return buffers._replace(**{name: memory[: len(memory) // divisor]})

    expected = render.render(messages)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(render, "make_buffers", too_small)
        found = render.render(messages)
    assert all(list(found.segments(index)) == list(expected.segments(index)) for index in range(len(messages)))
    assert all((guard == GUARD).all() for guard in guards)


def test_threads_share_no_memory():
    batches = [[each.message for each in mails(100, seed)] for seed in range(4)] * 10

    def read(batch):
        features = extract(batch, "mail")
        return features.ids[: features.bounds[-1]].tobytes(), features.identities

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(read, batches)) == list(map(read, batches))


@pytest.mark.slow
def test_large_mail_of_every_shape_takes_linear_steps_within_bounds():
    result = subprocess.run([sys.executable, "-m", "tests.stress"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-3000:]


@pytest.mark.slow
def test_an_upgrade_that_changes_only_a_helper_is_compiled_again(tmp_path):
    package = tmp_path / "nbstream"
    shutil.copytree(PACKAGE / "jit", package / "jit", ignore=shutil.ignore_patterns("__pycache__"))
    (package / "__init__.py").touch()
    (package / "outer.py").write_text(
        "from nbstream.jit import kernel\nfrom nbstream.middle import number\n@kernel\ndef answer(): return number()"
    )
    (package / "middle.py").write_text("from nbstream import (\n    jit,\n    inner,\n)\nnumber = inner.number")

    def install_and_run(version):
        (package / "inner.py").write_text(f"from nbstream.jit import helper\n@helper\ndef number(): return {version}")
        os.utime(package / "inner.py", (0, 0))  # as a package manager may leave it
        program = (
            "import logging; logging.basicConfig(level='INFO'); from nbstream.outer import answer; print(answer())"
        )
        environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
        command = [sys.executable, "-B", "-c", program]
        result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        return result.stdout.strip() or result.stderr, "compiling" in result.stderr

    assert list(map(install_and_run, [1, 1, 2])) == [("1", True), ("1", False), ("2", True)]


@pytest.mark.slow
def test_the_second_process_of_a_first_run_needs_no_compiled_reader():
    """It runs the reader as plain Python. Its errors go nowhere, so only this test would show one."""
    result = subprocess.run([sys.executable, "-P", "-m", "nbstream.precompile"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
