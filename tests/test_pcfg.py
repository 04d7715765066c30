import math
import zipfile
from functools import cache
from itertools import pairwise, product

import numpy as np
import pytest

from fisherline import load, save
from fisherline.errors import InputError
from fisherline.language import PCFG
from fisherline.language.pcfg import Tree, read_trees
from fisherline.language.pcfg.brackets import bracket_report
from tests.support import shared

STARS = """
# Manning and Schütze's example
S -> NP VP [1.0]
PP -> P NP [1.0]
VP -> V NP [0.7] | VP PP [0.3]
P -> 'with' [1.0]
V -> "saw" [1.0]
NP -> NP PP [0.4] | 'astronomers' [0.1] | 'ears' [0.18] \\
    | 'saw' [0.04] | 'stars' [0.18]
    | 'telescopes' [0.1]
"""
TREES = [
    "( (S (NP-SBJ-1 (D the) (N dog)) (VP (V runs) (NP (-NONE- *-1)))) )",
    "(S (NP (D the) (A big) (A old) (N cat)) (VP (V sees) (NP (D a) (N dog))))",
    "(S (NP (N dogs)) (VP (V run)))",
]
PLAIN = {"parents": 0, "siblings": None, "shapes": False, "unknown_words": False}


def random_rules(seed):
    """Long rules, words among symbols, and unary chains without cycles."""
    random, names = np.random.default_rng(seed), "SABC"
    rules = {}
    for at, name in enumerate(names):
        sides = {(str(random.choice(["x", "y"])),), *((lower,) for lower in names[at + 1 :] if random.random() < 0.5)}
        sides |= {tuple(random.choice([*names, "x", "y"], size).tolist()) for size in (2, 2, 3, 4)}
        rules[name] = dict(zip(sorted(sides), random.dirichlet(np.ones(len(sides))).tolist(), strict=True))
    return rules


def enumerated(rules, words):
    """Every tree, as brackets, with its probability."""

    @cache
    def trees(symbol, start, stop):
        if symbol not in rules:
            return {symbol: 1.0} if words[start:stop] == (symbol,) else {}
        found = {}
        for side, probability in rules[symbol].items():
            for cuts in product(range(start + 1, stop), repeat=len(side) - 1):
                spans = list(pairwise((start, *cuts, stop)))
                if all(first < last for first, last in spans):
                    for parts in product(*(trees(c, *span).items() for c, span in zip(side, spans, strict=True))):
                        texts, shares = zip(*parts, strict=True)
                        found[f"({symbol} {' '.join(texts)})"] = probability * math.prod(shares)
        return found

    return trees("S", 0, len(words))


@pytest.mark.parametrize("seed", range(12))
def test_cky_and_inside_equal_enumeration(seed):
    rules = random_rules(seed)
    lines = (
        f"{name} -> {' '.join(each if each in rules else repr(each) for each in side)} [{probability}]"
        for name, sides in rules.items()
        for side, probability in sides.items()
    )
    grammar = PCFG.from_string("\n".join(lines))
    sentences = [words for length in range(1, 5) for words in product("xy", repeat=length)]
    results = zip(sentences, grammar.parse_many(sentences), grammar.log_probabilities(sentences), strict=True)
    for words, parse, total in results:
        trees = enumerated(rules, words)
        assert parse.complete == bool(trees)
        assert parse.tree.words() == list(words)
        assert math.exp(total) == pytest.approx(sum(trees.values()), rel=1e-12, abs=0)
        if trees:
            assert math.exp(parse.log_probability) == pytest.approx(max(trees.values()), rel=1e-12, abs=0)
            assert trees[str(parse.tree)] == pytest.approx(max(trees.values()), rel=1e-12, abs=0)


def test_the_textbook_example():
    grammar, sentence = PCFG.from_string(STARS), "astronomers saw stars with ears"
    tree, score = grammar.parse(sentence)
    assert str(tree) == "(S (NP astronomers) (VP (V saw) (NP (NP stars) (PP (P with) (NP ears)))))"
    assert np.exp([score, *grammar.log_probabilities([sentence])]) == pytest.approx([0.0009072, 0.0015876])


def test_unary_cycles_are_summed_exactly():
    grammar = PCFG.from_string("S -> A [0.7] | S [0.2] | 'x' [0.1]\nA -> S [0.25] | 'x' [0.5] | 'y' [0.25]")
    expected = np.linalg.solve(np.eye(2) - [[0.2, 0.7], [0.25, 0]], [[0.1, 0], [0.5, 0.25]])[0]
    assert np.exp(grammar.log_probabilities(["x", "y"])) == pytest.approx(expected)
    assert grammar.parse("x") == (Tree.of("(S (A x))"), pytest.approx(math.log(0.35)))


def test_the_longest_sentence_neither_underflows_nor_recurses():
    grammar = PCFG.from_string(
        "S -> A 'z' [0.5] | L [0.5]\nA -> B [1]\nB -> C [1]\nC -> A 'a' [0.001] | 'a' [0.999]\nL -> L 'a' | 'a'"
    )
    words = ["a"] * 249 + ["z"]
    tree, score = grammar.parse(words)
    assert [score, *grammar.log_probabilities([words])] == pytest.approx([math.log(0.4995) + 248 * math.log(1e-3)] * 2)
    assert Tree.of(str(tree).replace(" a)", " (W a))").replace(" z)", " (W z))")).words() == tree.words() == words
    with pytest.raises(InputError, match=r"row 2: the sentence has 251 words.*250"):
        grammar.parse_many([words, [*words, "a"]])


def test_without_a_parse_the_best_fragments_are_given():
    grammar = PCFG.from_string(STARS)
    parse = grammar.parse("astronomers saw comets with ears")
    assert not parse.complete
    assert str(parse.tree) == "(NO-PARSE (NP astronomers) (V saw) (X comets) (PP (P with) (NP ears)))"
    assert grammar.log_probabilities(["with with"]).tolist() == [-math.inf]


def test_a_new_noun_gets_a_tree():
    assert str(PCFG().fit(TREES).parse("The fox runs").tree) == "(S (NP (D The) (N fox)) (VP (V runs)))"


def test_plain_rules_are_relative_frequencies():
    # NP -> D N is 2 of 4, VP -> V is 2 of 3, "the" 2 of 3, "cat" 1 of 4 and "run" 1 of 3.
    score = PCFG(**PLAIN).fit(TREES).parse("the cat run").log_probability
    assert math.exp(score) == pytest.approx(2 / 4 * 2 / 3 * 2 / 3 * 1 / 4 * 1 / 3)


def test_siblings_generalise_and_parents_specialise():
    longer, bare_object = "the big old big cat runs", "dogs sees dogs"
    assert [parse.complete for parse in PCFG(**PLAIN).fit(TREES).parse_many([longer, bare_object])] == [False, True]
    trees = [*TREES, "(S (NP (D a) (A big) (A big) (A old) (N dog)) (VP (V runs)))"]
    grammar = PCFG(**PLAIN | {"siblings": 1, "parents": 1}).fit(trees)
    assert [parse.complete for parse in grammar.parse_many([longer, bare_object])] == [True, False]


def test_each_symbols_rules_sum_to_one():
    grammar = PCFG(parents=2).fit([*TREES, "(S (N (N dog) (N food)) (VP (V sells)))"]).grammar_
    tables, size = (grammar.binary, grammar.unary, grammar.lexicon), len(grammar.labels)
    assert sum(np.bincount(table.symbols, np.exp(table.scores), size) for table in tables) == pytest.approx(1)


def test_brackets_are_counted_as_by_evalb():
    gold = Tree.of("(ROOT (S (NP (NP (N we))) (VP (V gave) (PRT (R up)) (NP (N hope))) (. .)))")
    guess = Tree.of("(S (NP (N we)) (VP (VP (V gave) (ADVP (A up))) (NP (N hope) (N .))) )")
    facts = bracket_report([(gold, guess)], 0).facts
    assert [facts[name] for name in ("precision", "recall", "tag_accuracy", "exact_match")] == [5 / 6, 5 / 6, 3 / 4, 0]


def test_a_drawing_lines_up_and_holds_no_control_codes():
    assert Tree.of("(S (NOUN 狗) (VP (V a\x1b) (N b)))").draw().split("\n") == [
        "     S",
        " ┌───┴────┐",
        " │        VP",
        " │      ┌─┴──┐",
        "NOUN    V    N",
        " │      │    │",
        " 狗   a\\x1b  b",
    ]


@pytest.mark.parametrize("build", [lambda: PCFG().fit(TREES), lambda: PCFG.from_string(STARS)])
def test_the_model_file_keeps_the_grammar(tmp_path, build):
    grammar, sentences = build(), ["the fox sees a dog", "stars saw stars"]
    save(grammar, tmp_path / "g")
    assert load(tmp_path / "g").parse_many(sentences) == grammar.parse_many(sentences)
    state = grammar.state()
    labels, binary, rights, *rest = state["grammar_"]
    with pytest.raises(ValueError, match="out of range"):
        PCFG().restore(state | {"grammar_": (labels, binary, rights + len(labels), *rest)})


def test_accents_match_composed_or_apart():
    assert PCFG.from_string("S -> 'café'").parse("cafe\u0301").complete


def test_other_spellings_of_a_grammar():
    grammar = PCFG.from_string("N' → “it's” | '#' # equal\r\n%start S\r\nS-->N' PRP$ |\r\n N'\r\nPRP$->'|'")
    assert grammar.parse("it's |") == (Tree.of("(S (N' it's) (PRP$ |))"), math.log(0.25))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("A 'a' [1.0]", "a rule opens with"),
        ("A -> 'a [1.0]", "never closed"),
        ("A -> 'a' [0,5]", "not a probability"),
        ("A -> 'a' [0.5] | 'b' [0.4]", "sum to 0.9"),
        ("A -> 'a' [0.5] | 'b'", "has no probability"),
        ("A -> 'a' [0.5] 'b' [0.5]", r"expected '\|'"),
        ("A -> 'a' | 'a'", "already on line 3"),
        ("A -> 'a' [0.5] | [0.5]", "is empty"),
        ("A -> dog", "no rule expands 'dog'"),
        ("A -> A", "back to itself"),
    ],
)
def test_a_malformed_grammar_is_refused_with_its_line(line, message):
    with pytest.raises(InputError, match=f"line 3: .*{message}"):
        PCFG.from_string(f"S -> A | 's'\n\n{line}\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(S (N a)\n(S (N b))", "line 3: the tree that starts here lacks 1"),
        ("( (S (N a)\n( (S (N b)))", "line 4: .*tree from line 3 lacks"),
        ("(S\n(N a)))", r"line 4: '\)' is outside"),
        ("(S\n(N a b))", "line 4: the word 'b' needs"),
        ("(S\n(N))", "line 4: .*holds nothing"),
        ("plain text", "line 3: 'plain' is outside"),
    ],
)
def test_a_malformed_tree_is_refused_with_its_line(tmp_path, text, message):
    (tmp_path / "t").write_text(f"# a comment (\n(S (# #))\n{text}")
    with pytest.raises(InputError, match=message):
        read_trees(tmp_path / "t")


def test_nltks_trees_and_viterbi_parser_agree():
    nltk = pytest.importorskip("nltk")
    trees = [nltk.Tree.fromstring(str(Tree.of(text).simplified())) for text in TREES]
    parser = nltk.ViterbiParser(
        nltk.induce_pcfg(nltk.Nonterminal("S"), [rule for tree in trees for rule in tree.productions()])
    )
    words = ["dogs", "sees", "a", "old", "big", "dog"]
    (theirs,), ours = parser.parse(words), PCFG(**PLAIN).fit(trees).parse(words)
    assert ours == (Tree.of(theirs.pformat()), pytest.approx(math.log(theirs.prob())))


def test_f1_on_the_penn_treebank(tmp_path):
    with zipfile.ZipFile(shared("ptb_sample/treebank.zip")) as archive:
        files = [read_trees(archive.extract(f"treebank/combined/wsj_{k:04}.mrg", tmp_path)) for k in range(1, 200)]
    train, test = ([tree for file in part for tree in file] for part in (files[:179], files[179:]))
    facts = PCFG().fit(train).evaluate(test, max_length=40).facts
    assert facts["sentences"] + facts["too_long"] == 245
    assert facts["f1"] >= 0.78
