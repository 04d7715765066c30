"""How much the neural models buy: python -m bench.neural_quality RUN [--set NAME=VALUE] [--keep STEM]

Each run prints its checks, then one line of results. Seconds are CPU time, so with FISHERLINE_NUM_THREADS=1
they are those of one core.
"""

import argparse
import ast
import time
from pathlib import Path

import numpy as np

import fisherline
from bench.data import shared
from bench.text_data import _lines, trec
from fisherline.tables.text_files import read_lines


def multi30k(part):
    return [read_lines(shared(f"multi30k/{part}.{language}.gz")) for language in ("en", "de")]


def ptb(part):
    return _lines(f"ptb_lm/ptb.{part}.txt.gz")


def _timed(fit):
    start = time.process_time()
    return fit(), round(time.process_time() - start, 2)


def language_model(settings, watch):
    model = fisherline.neural.LanguageModel(**{"min_count": 1, "epochs": 2} | settings)
    seconds = _timed(lambda: model.fit(ptb("train"), ptb("valid"), **watch))[1]
    ngrams = fisherline.language.NgramModel(5).fit(ptb("train"))
    test = ptb("test")
    return model, {"perplexity": model.perplexity(test), "5-gram": ngrams.perplexity(test), "seconds": seconds}


def _translation(training, held_out, test, settings, watch):
    model = fisherline.neural.Translator(**{"epochs": 6} | settings)
    seconds = _timed(lambda: model.fit(*training, held_out, **watch))[1]
    scores, translating = _timed(lambda: model.evaluate(*test))
    return model, scores.facts | {"seconds": seconds, "seconds to translate": translating}


def english_german(settings, watch):
    return _translation(multi30k("train"), multi30k("val"), multi30k("test_2016_flickr"), settings, watch)


def chinese_english(settings, watch):
    """A thirtieth of the English sentences, with all their translations, is the test set."""
    pairs = np.array([line.split("\t")[1::-1] for line in _lines("tatoeba_cmn/cmn.txt.gz", "utf-8-sig")], object)
    groups = np.unique(pairs[:, 1], return_inverse=True)[1]
    tested = np.random.default_rng(0).permutation(groups.max() + 1)[groups] % 30 == 0
    tested |= np.isin(pairs[:, 0], pairs[tested, 0])
    return _translation(pairs[~tested].T, None, pairs[tested].T, settings, watch)


def questions(settings, watch):
    training, test = trec()
    fisherline.TextClassifier().fit(*training)
    linear, quick = _timed(lambda: fisherline.TextClassifier().fit(*training))
    found = {"TextClassifier": (linear.score(*test), quick)}
    for encoder in [settings["encoder"]] if "encoder" in settings else fisherline.neural.ENCODERS:
        model = fisherline.neural.SequenceClassifier(**settings | {"encoder": encoder})
        seconds = _timed(lambda model=model: model.fit(*training, on_check=watch["on_check"]))[1]
        found[encoder] = model.score(*test), seconds
    return model, found


RUNS = {"ptb": language_model, "multi30k": english_german, "tatoeba": chinese_english, "trec": questions}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", choices=RUNS)
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="a parameter, in Python")
    parser.add_argument("--keep", type=Path, metavar="STEM", help="save STEM.checkpoint and STEM.fl")
    arguments = parser.parse_args()
    settings = {name: _value(text) for name, text in (each.split("=") for each in arguments.set)}
    watch = {
        "on_check": lambda check: print(*(f"{value:.3f}" for value in check), flush=True),
        "checkpoint": arguments.keep and arguments.keep.with_suffix(".checkpoint"),
    }
    model, results = RUNS[arguments.run](settings, watch)
    print(arguments.run, settings, results)
    if arguments.keep:
        fisherline.save(model, arguments.keep.with_suffix(".fl"))


def _value(text):
    return text if text in fisherline.neural.ENCODERS else ast.literal_eval(text)


if __name__ == "__main__":
    main()
