"""The text classification sets as (texts, labels) to train on and to test on."""

import csv
import gzip
import io
import zipfile

import numpy as np

from bench.data import shared


def _text(name, encoding="utf-8"):
    data = shared(name).read_bytes()
    return (gzip.decompress(data) if name.endswith(".gz") else data).decode(encoding)


def _lines(name, encoding="utf-8"):
    return [line for line in _text(name, encoding).replace("\r", "").split("\n") if line]


def _columns(rows, label=0):
    return [row[1 - label] for row in rows], np.array([row[label] for row in rows])


def _every_fifth(rows):
    return _columns([row for at, row in enumerate(rows) if at % 5]), _columns(rows[::5])


def r8():
    return [
        _columns([line.split("\t", 1) for line in _lines(f"r8/r8-{part}-all-terms.txt.gz")])
        for part in ("train", "test")
    ]


def trec():
    parts = (_lines(f"trec/TREC.{part}", "latin-1") for part in ("train.gz", "test"))
    return [_columns([(line.split(":")[0], line.split(" ", 1)[1]) for line in lines]) for lines in parts]


def thucnews_titles():
    parts = (_lines(f"thucnews_titles/{part}.txt.gz") for part in ("dev", "test"))
    return [_columns([line.rsplit("\t", 1) for line in lines], label=1) for lines in parts]


def chnsenticorp():
    return _every_fifth(list(csv.reader(io.StringIO(_text("chnsenticorp/ChnSentiCorp_htl_all.csv.gz"))))[1:])


def sms_spam():
    return _every_fifth([line.split("\t", 1) for line in _lines("sms_spam/SMSSpamCollection.gz")])


def rt_polarity():
    return _every_fifth(
        [(side, line) for side in ("pos", "neg") for line in _lines(f"rt_polarity/rt-polarity.{side}.gz", "cp1252")]
    )


def movie_reviews():
    with zipfile.ZipFile(shared("movie_reviews/movie_reviews.zip")) as archive:
        names = [name for name in archive.namelist() if name.endswith(".txt")]
        return _every_fifth([(name.split("/")[1], archive.read(name).decode()) for name in names])


SETS = {each.__name__: each for each in (r8, trec, thucnews_titles, chnsenticorp, sms_spam, rt_polarity, movie_reviews)}
CHINESE = ("thucnews_titles", "chnsenticorp")
