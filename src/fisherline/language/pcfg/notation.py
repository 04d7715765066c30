"""A grammar in NLTK's notation, such as `NP -> Det N [0.7] | 'she' [0.3]`.

Longer rules are split into pairs through hidden symbols of probability 1, which changes no tree's probability.
"""

import math
import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

from fisherline.language.pcfg.grammar import HIDDEN, EndlessCycle, Grammar, Table
from fisherline.language.source_text import SourceText
from fisherline.tables.files.table import shown
from fisherline.text.vocabulary import Vocabulary

# As in NLTK, so that thirds may be written 0.333.
_SUM_TOLERANCE = 0.01
_TOKEN = re.compile(
    r"""(?P<arrow>-{1,9}>|→)|(?P<bar>\|)|\[(?P<number>[^\][]*)\]|(?P<comment>\#.*)|(?P<more>\\\s*$)
    |(?P<word>'[^']*'|"[^"]*"|‘[^‘’]*’|“[^“”]*”)
    |(?P<symbol>(?:(?!->)[^\s'"‘“|\][\#→\\])(?:(?!-{1,9}>)[^\s"|\][\#→\\])*)|(?P<stray>\S)""",
    re.VERBOSE,
)


@dataclass
class _Rule:
    """`children` are (kind, text), where the kind is "word" or "symbol"."""

    line: int
    parent: str
    children: list[tuple[str, str]] = field(default_factory=list)
    probability: float | None = None


def read_grammar(source: SourceText) -> tuple[Vocabulary, Grammar]:
    rules, start = _rules(source)
    by_parent: dict[str, list[_Rule]] = {}
    for rule in rules:
        by_parent.setdefault(rule.parent, []).append(rule)
    for rule in [start, *rules]:
        for kind, text in rule.children:
            if kind == "symbol" and text not in by_parent:
                raise source.error(rule.line, f"no rule expands {shown(text)}. If it is a word, put it in quotes.")
    names = list(dict.fromkeys([start.children[0][1], *by_parent]))
    symbols: dict[Hashable, int] = {name: number for number, name in enumerate(names)}
    phrases: dict[tuple[int, ...], float] = {}
    entries: dict[tuple[str, int], float] = {}

    def number_of(kind: str, text: str) -> int:
        if kind == "symbol":
            return symbols[text]
        entries[text, symbols.setdefault((text,), len(symbols))] = 1.0
        return symbols[text,]

    for name, expansions in by_parent.items():
        for rule, probability in zip(expansions, _probabilities(source, expansions), strict=True):
            if probability == 0:
                continue
            if len(rule.children) == 1 and rule.children[0][0] == "word":
                entries[rule.children[0][1], symbols[name]] = probability
                continue
            children = [number_of(*child) for child in rule.children]
            while len(children) > 2:
                pair = children.pop(-2), children.pop()
                children.append(symbols.setdefault(pair, len(symbols)))
                phrases[children[-1], *pair] = 1.0
            phrases[symbols[name], *children] = probability
    if not entries:
        raise source.error(rules[0].line, "the grammar has no words. Write them in quotes, as in N -> 'dog'.")
    words = {word: row for row, word in enumerate(dict.fromkeys(word for word, _ in entries))}
    rows, tags = [words[word] for word, _ in entries], [tag for _, tag in entries]
    lexicon = Table.of(len(words), rows, tags, list(map(math.log, entries.values())))
    grammar = Grammar.of(names + [HIDDEN] * (len(symbols) - len(names)), phrases, lexicon)
    try:
        grammar.check_cycles()
    except EndlessCycle as cycle:
        name = names[cycle.symbol]
        raise source.error(by_parent[name][0].line, f"unary rules always lead {shown(name)} back to itself.") from None
    return Vocabulary.of(list(words)), grammar


def _probabilities(source: SourceText, expansions: list[_Rule]) -> list[float]:
    """Those of one symbol's rules. If none is given they are equal."""
    seen: dict[tuple, _Rule] = {}
    for rule in expansions:
        if not rule.children:
            raise source.error(rule.line, f"a rule for {shown(rule.parent)} is empty; each needs a symbol or a word.")
        if (earlier := seen.setdefault(tuple(rule.children), rule)) is not rule:
            raise source.error(rule.line, f"this rule for {shown(rule.parent)} is already on line {earlier.line}.")
    given = [rule.probability for rule in expansions if rule.probability is not None]
    if not given:
        return [1 / len(expansions)] * len(expansions)
    for rule in expansions:
        if rule.probability is None:
            raise source.error(rule.line, f"a rule for {shown(rule.parent)} has no probability, though others have.")
    if abs(sum(given) - 1) > _SUM_TOLERANCE + 1e-12:
        first = expansions[0]
        raise source.error(first.line, f"the rules for {shown(first.parent)} sum to {sum(given):.4g}, not to 1.")
    return given


def _statements(source: SourceText) -> Iterator[list[tuple[str, str, int]]]:
    """Lists of (kind, text, line). A statement runs on after a backslash or a bar, and before a bar."""
    statement: list[tuple[str, str, int]] = []
    continued = False
    for line, text in enumerate(source.text.split("\n"), 1):
        tokens = [(str(token.lastgroup), token[str(token.lastgroup)], line) for token in _TOKEN.finditer(text)]
        if not (tokens := [token for token in tokens if token[0] != "comment"]):
            continue
        kinds = [token[0] for token in tokens]
        if statement and ("arrow" in kinds or not (continued or kinds[0] == "bar")):
            yield statement
            statement = []
        continued = kinds[-1] in ("more", "bar")
        statement += [token for token in tokens if token[0] != "more"]
    if statement:
        yield statement


def _rules(source: SourceText) -> tuple[list[_Rule], _Rule]:
    """The rules, and one more whose only child is the start symbol."""
    rules: list[_Rule] = []
    start = None
    for statement in _statements(source):
        kinds, (_, parent, line) = [token[0] for token in statement], statement[0]
        if parent == "%start" and kinds == ["symbol", "symbol"]:
            start = _Rule(line, HIDDEN, [statement[1][:2]])
            continue
        if kinds[:2] != ["symbol", "arrow"]:
            raise source.error(line, "a rule opens with one symbol and an arrow, as in S -> NP VP [1.0].")
        rules.append(_Rule(line, parent))
        for kind, text, line in statement[2:]:
            if kind == "bar":
                rules.append(_Rule(line, parent))
            elif kind == "stray":
                raise source.error(line, f"the {shown(text)} is out of place, or is never closed.")
            elif kind == "arrow" or rules[-1].probability is not None:
                raise source.error(line, f"expected '|' or a new line before {shown(text)}.")
            elif kind == "number":
                rules[-1].probability = _probability(source, text, line)
            elif kind == "word" and len(text) == 2:
                raise source.error(line, "a word is empty; a rule must yield at least one word.")
            else:
                rules[-1].line = line
                rules[-1].children.append((kind, text[1:-1] if kind == "word" else text))
    if not rules:
        raise source.error(1, "there are no rules, such as S -> NP VP [1.0].")
    return rules, start or _Rule(rules[0].line, HIDDEN, [("symbol", rules[0].parent)])


def _probability(source: SourceText, text: str, line: int) -> float:
    try:
        if 0 <= float(text) <= 1:
            return float(text)
    except ValueError:
        pass
    raise source.error(line, f"{shown(text)} is not a probability from 0 to 1, such as 0.25.")
