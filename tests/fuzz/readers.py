"""A few sound files of each format, and what a user would do with one."""

import contextlib
import functools
import io
import struct

import polars as pl

import fisherline as fl
from fisherline import language
from fisherline.cli.app import run
from fisherline.language.pcfg.trees import read_trees
from fisherline.tables.files import read_table
from fisherline.workflows.sentence_pairs import read_pairs
from fisherline.workflows.tagged_files import read_segmented, read_tagged
from fisherline.workflows.text_corpus import is_corpus, read_corpus
from tests.fuzz.damage import Target, damaged

ROWS = "".join(f"{i % 7}.{i},{'xyz'[i % 3]},{i * i % 11},{'ab'[i % 2]}\n" for i in range(12))
DELIMITED = [
    "size,shop,count,class\n" + ROWS,
    'sep=;\nSales\n\nwhen;price;note\n-;EUR;\n15.01.2024;1.234,5;"a;""b""\nc"\n16.01.2024;2,5;NA\nTotal;1.237;\n',
    "# x\nday\tshare\tok\n2024-01-15T18:05:30.5Z\t5%\ttrue\n3 Jan 2024 6:05 PM\t(7%)\tfalse\n1/15/24\t-\t\n*\n",
    '"a" "b"\n"1" 1.5 "x y"\n"2" 2.5 "z"\n"3" 1e3 "z"\n',
    "name,2019,2020,2021,\r\nOslo,$1,2 kg,3,\r\nBern,$4,5 kg,6,\r\n",
    "0,1,2\n1.5,2,3\n4.5,5,6\n",
]
ARFF = """% remark
@relation 'a b'
@attribute 'x y' numeric
@attribute c {red, 'dark \\'blue', green}
@attribute when date "yyyy-MM-dd'T'HH:mm:ss"
@attribute day date
@attribute s string
@data
1.5,red,2024-01-15T10:00:00,2024-01-15,'it is, so' % remark
?,green,?,?,b
{0 2, 1 'dark \\'blue', 4 "c"}
"""
LIBSVM = ["+1 1:0.5 3:1e-2 # remark\n-1 2:1 10:4\n+1\n", "3 qid:1 0:1 2:5\n2 qid:1 4:1 1:2\n"]
JSON_LINES = (
    '{"a": 1, "b": {"c": "x", "d": [1]}, "e": "2024-01-15"}\n{"a": NaN, "b": {"c": null}, "f": true}\n{"a": 2.5}\n'
)
ARPA = """\\data\\
ngram 1=5
ngram 2=3
ngram 3=1

\\1-grams:
-1\t<unk>\t0
-99\t<s>\t-0.3
-0.6\t</s>
-0.5\ta\t-0.2
-0.7\tb\t-0.1

\\2-grams:
-0.2\t<s> a\t-0.1
-0.3\ta b\t0
-0.4\tb </s>

\\3-grams:
-0.1\t<s> a b

\\end\\
"""
VECTORS = [
    "3 2\na 0.5 -1\nb 1e-2 2\n中 3 4\n",
    "a 0.5 -1 1\nb c 1 2 3\nb 0 0 0\n",
    b"2 2\na " + struct.pack("<2f", 0.5, -1) + b"\nb " + struct.pack("<2f", 3, 0.1) + b"\n",
]
QUIZZES = ["word\tother\tscore\na\tb\t1.5\nb\tc\t2\na\tc\t0,5\n", ": section\na b c d\nb a d c\n"]
GRAMMAR = """%start S
S -> NP VP [0.9] | VP [0.1]  # remark
NP -> 'a' [0.5] | NP 'and' NP [0.25] \\
  | N [0.25]
N -> "b" | NP
VP -> 'b' [0.6] | VP NP [0.4]
"""
TREES = "*x* remark\n( (S (NP-SBJ-1 (D a) (N b))\n  (VP (V b) (NP (-NONE- *T*)))) )\n(S (N a) (V b) (X (Y c)) (. .))\n"
TAGGED = [
    "a/D b/N c/V\n19980101-01-001-001/m [中央/n 电台/n]nt 1/2/m\n",
    "a\tD\nb\tN\n\nc\tV\n",
    "# text\n1-2\tab\t_\t_\t_\t_\t_\t_\t_\t_\n1\ta\ta\tD\tDT\t_\t2\tdet\t_\t_\n2\tb\tb\tN\tNN\t_\t0\troot\t_\t_\n\n",
    "广州市 长寿路\n广州 市长\n",
]
DICTIONARIES = ["广州市 30 ns\n长寿 2.5e1\nNew York\n市长 n\n路 0\n", "广州,3\n市长,4,n\n"]
CORPORA = [
    'label\ttext\ngood\tit is very nice here\nbad\t"it is ""not"" at all"\ngood\twe like it a lot\nbad\tno no no no\n',
    "__label__a it is nice\nit is not __label__b\n__label__a so so\n",
]
OPTIONS = [
    "--model=lda --cost=a=2.5 --cost=b=1",
    "--model=lda --priors=0.25,0.75 --shrinkage=0.5",
    "--model=lda --set=n_components=1 --set=priors=[0.5,0.5]",
    "--model=lda --interact=size:shop --basis=poly:2 --reference=shop=y",
    "--model=lda --basis=spline:3 --separator=, --encoding=utf-8",
]


@functools.cache
def workbook():
    pl.read_csv(DELIMITED[0].encode()).write_excel(stream := io.BytesIO())
    return stream.getvalue()


@functools.cache
def parquet():
    pl.read_ndjson(JSON_LINES.replace("NaN", "3").encode()).write_parquet(
        stream := io.BytesIO(), compression="uncompressed"
    )
    return stream.getvalue()


def table(path):
    found = read_table(path)
    found.locate(found.frame.height - 1)
    read_table(path, as_text=found.frame.columns[:1], expected=found.frame.columns)


def command(*arguments):
    with contextlib.redirect_stdout(io.StringIO()):
        try:
            run([str(argument) for argument in arguments])
        except SystemExit as stop:
            if stop.code == 2:
                raise fl.InputError from stop
            if stop.code:
                raise


def fit_and_predict(path):
    command("fit", path, "--target", "last", "--model", "lda", "--folds", "2", "-o", "model")
    command("predict", "model", path, "--proba")


def write_options(path, random):
    given = random.choice(OPTIONS).encode().split()
    flag, _, value = given.pop(random.randrange(1, len(given))).partition(b"=")
    given.append(flag + b"=" + damaged(value, random).replace(b"\0", b""))
    path.write_bytes(b"\0".join(given))
    return str(given[-1][:60])


def options(path):
    given = path.read_bytes().decode(errors="surrogateescape").split("\0")
    path.with_name("rows.csv").write_text(DELIMITED[0])
    command("fit", "rows.csv", "--target", "class", "--folds", "2", "-o", "model", *given)


def arpa(path):
    model = language.NgramModel.from_arpa(path)
    model.perplexity(["a b", "b z a b"] * 3), model.next_words("a"), model.sample(), str(model.summary())


def vectors(path):
    model = language.WordVectors.read(path)
    model.transform([["a", "z"]]), model.neighbours("a")


def quiz(path):
    path.with_name("vectors").write_text("a 1 0\nb 1 1\nc 0 1\nd 2 1\n")
    language.WordVectors.read(path.with_name("vectors")).evaluate(path)


def parse(grammar):
    grammar.log_probabilities(["a b", "z"]), grammar.parse("a and b b a").tree.draw(), str(grammar.summary())


def tagged(path):
    with contextlib.suppress(fl.InputError):
        language.Segmenter("bigram").fit(read_segmented(path)).cut("广州市长ab")
    language.Tagger("hmm").fit(*read_tagged(path)).predict([["a", "z"]])


def dictionary(path):
    language.Segmenter().from_dictionary(path).add_words(path).cut("广州市长寿路 New York")


def corpus(path):
    is_corpus(path), read_corpus(path, classes=["a", "good"]), read_corpus(path)


def target(use, *samples):
    def write(path, random):
        made = [sample() if callable(sample) else sample for sample in samples]
        files = [sample.encode() if isinstance(sample, str) else sample for sample in made]
        path.write_bytes(damaged(random.choice(files), random, files))
        return ""

    return Target(write, use)


TARGETS = {
    "delimited": target(table, *DELIMITED, DELIMITED[1].encode("utf-16")),
    "arff": target(table, ARFF),
    "libsvm": target(table, *LIBSVM),
    "json-lines": target(table, JSON_LINES),
    "parquet": target(table, parquet),
    "excel": target(table, workbook),
    "fit": target(fit_and_predict, DELIMITED[0], LIBSVM[0] * 3),
    "options": Target(write_options, options),
    "arpa": target(arpa, ARPA),
    "vectors": target(vectors, *VECTORS),
    "quiz": target(quiz, *QUIZZES),
    "grammar": target(lambda path: parse(language.PCFG.from_file(path)), GRAMMAR),
    "treebank": target(lambda path: parse(language.PCFG().fit(read_trees(path))), TREES),
    "tagged": target(tagged, *TAGGED),
    "dictionary": target(dictionary, *DICTIONARIES),
    "pairs": target(lambda path: read_pairs([path]), 'en\tzh\n"a ""b"""\t你好\nc\t好\tx\n'),
    "corpus": target(corpus, *CORPORA),
}
