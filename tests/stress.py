"""A fuzzer for large mail and batches. It runs the compiled reader with bounds checks, and counts its steps.

    python -m tests.stress [SHAPES] [SEED]

A step is one access to an array, so the count needs no timer and is the same on every machine. A shape is an
opening and one or two repeated pieces. It fails if a larger message of that shape takes more steps for each byte.
"""

import ctypes
import os
import random
import sys
import tempfile

from llvmlite import binding, ir

MOST_STEPS_A_BYTE = 1_000
SIZES = 2**13, 2**17
MOST_GROWTH = 4  # in steps a byte, between those sizes. Quadratic time gives 16, and growing a buffer up to 3

OPENINGS = [
    *(b"", b"Subject: ", b"Authentication-Results: ", b"Content-Type: a/b; ", b"Content-Disposition: a; "),
    *(b"Content-Type: multipart/%s; boundary=b\n\n" % kind for kind in (b"mixed", b"digest", b"alternative")),
    b'Content-Type: multipart/mixed; boundary="a:b"\n\n',
    *(b"Content-Type: %s\n\n" % kind for kind in (b"multipart/mixed", b"text/calendar", b"image/svg+xml")),
    *(b"Content-Type: text/plain; %s\n\n" % kind for kind in (b"delsp=yes", b"charset=utf-7", b"charset=gbk")),
    *(b"Content-Transfer-Encoding: %s\n\n" % kind for kind in (b"base64", b"quoted-printable")),
    *(b"Content-Type: text/html\n\n" + markup for markup in (b"", b"", b"", b"<style>", b"<p style='", b"<table>")),
]
# "%d" counts up, so that no two copies of a piece are equal.
PIECES = [
    *(b"--b\n", b"--b--\n", b"--a:b\n", b"--b\nx\n", b"--%d\nContent-Type: multipart/mixed\n\n", b"\n", b"\r", b" "),
    *(b"Content-Type: multipart/alternative; boundary=%d\n\n--%d\n", b"--b\nContent-Type: text/html\n\nx\n"),
    *(b"Content-Type: message/rfc822\n", b"Content-Transfer-Encoding: quoted-printable\n\n", b"a: b\n", b"From x\n"),
    *(b"--b\nContent-Type: a/b; name=a.eml\n", b"name*%d*=", b"name=", b"; x-spam-type=original", b'"', b";", b":"),
    *(
        b"=",
        b"= ",
        b"=?",
        b"?=",
        b"=?gbk?B?",
        b"=?utf-8?q?a?= ",
        b"QUJD",
        b"+",
        b"+AGE-",
        b"\x1b$B",
        b"\x80",
        b"\xd6\xd0",
    ),
    *(
        b"\xd6\n",
        b"\xe2\x80\x8b",
        b"\xcc\x81",
        b"\xef\xb7\xba",
        b"\xd0\xb0a",
        b"w%d ",
        b"a",
        b"[",
        b"(",
        b"[SPAM]",
        b"* ",
    ),
    *(
        b"SUMMARY:",
        b"\n ",
        b"> ",
        b"http://",
        b":///",
        b"a.",
        b"@",
        b"?url=http%3A%2F%2F",
        b"<",
        b">",
        b"<!--",
        b"&",
        b"&#",
        b"&am",
    ),
    *(
        b"<div>",
        b"</div>",
        b"</x>",
        b"<b>",
        b"</b>",
        b"<p>",
        b"<li>",
        b"<td>",
        b"<table>",
        b"<title>",
        b"<svg>",
        b"<a href='",
    ),
    *(
        b"<style>",
        b"</style>",
        b".c%d{color:red}",
        b"p{display:none}",
        b"<p class='c%d'>x",
        b"@media x{",
        b"{",
        b"/*",
        b"a,",
    ),
]


def count_steps():
    """From here on, kernels check every access and count it. Returns the counter."""
    os.environ["NUMBA_BOUNDSCHECK"] = "1"
    from numba.core import cgutils

    steps, check = ctypes.c_int64(), cgutils.do_boundscheck
    binding.add_symbol("steps", ctypes.addressof(steps))

    def count_and_check(context, builder, *arguments, **keywords):
        word = ir.IntType(64)
        counter = builder.module.globals.get("steps") or ir.GlobalVariable(builder.module, word, "steps")
        builder.store(builder.add(builder.load(counter), word(1)), counter)
        return check(context, builder, *arguments, **keywords)

    cgutils.do_boundscheck = count_and_check

    from nbstream.jit import helper, libc

    @helper
    def move(data, at, length, out, to):
        for offset in range(length):
            data[at + offset]
        uncounted_move(data, at, length, out, to)

    uncounted_move = libc.move
    libc.move = move  # the C library would not count
    return steps


def repeat(piece, size):
    if b"%d" not in piece:
        return piece * (size // len(piece))
    return b"".join(piece.replace(b"%d", b"%d" % number) for number in range(size // len(piece)))


def shapes(rng):
    """Each piece after each opening, and then mixtures without end."""
    yield from ((opening, [piece], b"") for opening in dict.fromkeys(OPENINGS) for piece in PIECES)
    while True:
        pieces = [b"".join(rng.choices(PIECES, k=rng.randint(1, 4))) for _ in range(rng.randint(1, 2))]
        yield rng.choice(OPENINGS), pieces, rng.choice(PIECES)


def build(shape, size):
    opening, pieces, between = shape
    return opening + between.join(repeat(piece, size // len(pieces)) for piece in pieces)


def main(count, seed):
    steps, rng = count_steps(), random.Random(seed)
    from nbstream.features.extract import extract

    def steps_a_byte(message):
        before = steps.value
        extract([message], "mail")
        return (steps.value - before) / len(message)

    assert steps_a_byte(b"hello " * 1000) > 1, "nothing is counted"
    worst, batch = (0, None), []
    for _, shape in zip(range(count), shapes(rng), strict=False):
        small, large = (steps_a_byte(build(shape, size)) for size in SIZES)
        assert large < min(MOST_GROWTH * small, MOST_STEPS_A_BYTE), (
            f"{small:.0f}, then {large:.0f} steps a byte: {shape}"
        )
        worst = max(worst, (large, shape), key=lambda pair: pair[0])
        message = build(shape, int(2 ** rng.uniform(6, 17)))
        batch.append(message[: len(message) - rng.randrange(4)])
        if len(batch) == 50:
            together = extract(batch, "mail")
            together.rendered.text[: together.rendered.bounds[-1]].tobytes().replace(b"\xff", b"").decode()
            index = rng.randrange(len(batch))
            assert together.of(index).tolist() == extract([batch[index]], "mail").of(0).tolist(), batch[index][:200]
            batch = []
    print(f"{count} shapes; at worst {worst[0]:.0f} steps a byte, for {worst[1]}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["NUMBA_CACHE_DIR"]:  # these kernels are for this process alone
        main(*map(int, [*sys.argv[1:], *("3000", "0")[len(sys.argv) - 1 :]]))
