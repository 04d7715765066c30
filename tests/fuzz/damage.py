"""Random damage to bytes, of the sorts that trouble parsers."""

import gzip
import re
from collections.abc import Callable
from typing import NamedTuple

NUMBERS = [b"0", b"-1", b"2147483648", b"9" * 19, b"9" * 5000, b"1e999", b"1e-999", b"nan", b"inf", b"99999999"]
NUMBERS += [text.encode() for text in ("²", "٣", "１", "1_0", "0x1f", "1,5")]
MARKS = [bytes([code]) for code in b"\0\1\t\n\v\f\r\x1a\x1c \"#%'(),-./:;<=?@[\\]^{|}\x85\xc3\xff"]
MARKS += [
    text.encode() for text in ("\r\n", '""', "\ufeff", "\u2028", "\xa0", "\u3000", "中", "😀", "^.*$", "*", "\\ud800")
]


class Target(NamedTuple):
    """`write(path, random)` makes a case and says what it damaged; `use(path)` gives it to fisherline."""

    write: Callable
    use: Callable


def damaged(data, random, samples=()):
    samples = samples or [data]
    for _ in range(random.choice([1, 1, 1, 2, 3, 8])):
        data = _once(data, random, samples)
    return gzip.compress(data, 1, mtime=0)[: random.choice([None, -5, 30])] if random.random() < 0.02 else data


def _once(data, random, samples):
    units = random.choice([rb"(?s).", rb"\w+", rb"[^\s,;]+", rb"[^\n]*\n", rb"\d+"])
    spans = [found.span() for found in re.finditer(units, data[:5000])] or [(0, 0)]
    start, stop = random.choice(spans)
    before, piece, after = data[:start], data[start:stop], data[stop:]
    other = random.choice(samples)
    at = random.randrange(len(other))
    match random.randrange(12):
        case 0:
            piece = b""
        case 1:
            return random.choice([before, after, before + piece])
        case 2:
            piece = random.randbytes(len(piece))
        case 3 | 4:
            piece = random.choice(NUMBERS)
        case 5 | 6:
            piece = random.choice(MARKS) + random.choice([b"", piece])
        case 7:
            piece = other[at : at + random.randrange(1, 40)]
        case 8:
            piece = data[slice(*random.choice(spans))]
        case 9:
            return data.replace(piece, random.choice([b"", *MARKS, *NUMBERS[:4]])) if piece else data
        case 10:
            piece *= 2
        case _:
            # A long run shows work that grows faster than the input.
            run = random.choice([data[start : stop + random.randrange(4)], random.choice(MARKS)]) or b" "
            piece = run * (random.choice([30, 300, 300, 300, 50_000]) // len(run) + 1) + piece
    return before + piece + after
