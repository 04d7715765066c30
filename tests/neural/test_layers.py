"""The pieces of the networks, against PyTorch's own and against enumeration."""

import itertools
import math

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from fisherline.language.sentence_model import END, START
from fisherline.neural import ENCODERS
from fisherline.neural.batches import Examples, Padded, Sequences
from fisherline.neural.beam_search import beam_search
from fisherline.neural.layers import Memory, Shape, Transformer, sinusoids
from fisherline.neural.networks import WINDOW, ClassifierNetwork, LanguageNetwork, TranslatorNetwork, predicted
from fisherline.neural.softmax import Words

TRANSLATORS = [*((each, 1) for each in ENCODERS), *((each, 0) for each in ENCODERS[:3])]


def built(cls, encoder, *sizes, seed=0):
    network = cls(Shape(encoder, 16, 2, 4, 0.3), *sizes)
    network.randomise(seed)
    return network.double().eval().requires_grad_(False)


@pytest.fixture(autouse=True)
def double_precision():
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


def padded(lists, filler=0, extra=0):
    longest = max(map(len, lists)) + extra
    return Padded(
        torch.tensor([[*row, *[filler] * (longest - len(row))] for row in lists]), torch.tensor([*map(len, lists)])
    )


def random_lists(lengths, seed=0):
    random = np.random.default_rng(seed)
    return [random.integers(3, 11, length).tolist() for length in lengths]


def test_sinusoids_follow_their_formula():
    table = sinusoids(torch.arange(50), 8)
    assert table[7, 2].item() == pytest.approx(math.sin(7 / 10000 ** (2 / 8)))
    assert table[49, 7].item() == pytest.approx(math.cos(49 / 10000 ** (6 / 8)))


@pytest.mark.parametrize("decodes", [False, True])
def test_transformer_equals_pytorchs(decodes):
    torch.manual_seed(0)
    ours = Transformer(Shape("transformer", 16, 1, 4, 0.0), decodes, decodes).eval()
    layer = nn.TransformerDecoderLayer if decodes else nn.TransformerEncoderLayer
    theirs = layer(16, 4, 32, 0.0, batch_first=True, norm_first=True)
    pairs = [(ours.self_attentions[0], theirs.self_attn)] + (
        [(ours.attentions[0], theirs.multihead_attn)] if decodes else []
    )
    for own, other in pairs:
        other.in_proj_weight.data = torch.cat([own.query.weight, own.key_value.weight])
        other.in_proj_bias.data = torch.cat([own.query.bias, own.key_value.bias])
        other.out_proj = own.output
    theirs.linear1, _, theirs.linear2 = ours.feed_forwards[0]
    x, source, lengths = torch.randn(2, 5, 16), torch.randn(2, 5, 16), torch.tensor([5, 3])
    placed, inside = x + sinusoids(torch.arange(5), 16), torch.arange(5) < lengths[:, None]
    if decodes:
        memory = Memory(source[:, 0], inside[:, None, None], [ours.attentions[0].keys_values(source)], [])
        mask = nn.Transformer.generate_square_subsequent_mask(5)
        found, wanted = ours(x, memory=memory)[0], theirs(placed, source, mask, memory_key_padding_mask=~inside)
        query = theirs.norm2(placed + theirs._sa_block(theirs.norm1(placed), mask, None))
        torch.testing.assert_close(memory.weights[0], theirs.multihead_attn(query, source, source, ~inside)[1])
    else:
        found, wanted = ours(x, lengths)[0], theirs(placed, src_key_padding_mask=~inside)
    torch.testing.assert_close(found, ours.norm(wanted))


@pytest.mark.parametrize("smoothing", [0.0, 0.1])
def test_chunked_loss_has_the_gradient_of_cross_entropy(smoothing):
    torch.manual_seed(0)
    words, states, targets = (
        Words(20_000, 4, True),
        torch.randn(301, 4, requires_grad=True),
        torch.randint(20_000, (301,)),
    )
    inputs, scores = [states, *words.parameters()], states @ words.table.weight.T + words.bias
    loss, wanted = (
        words.loss(states, targets, smoothing),
        functional.cross_entropy(scores, targets, label_smoothing=smoothing),
    )
    torch.testing.assert_close(loss, functional.cross_entropy(scores, targets, reduction="sum"))
    torch.testing.assert_close(torch.autograd.grad(loss / 301, inputs), torch.autograd.grad(wanted, inputs))


@pytest.mark.parametrize("encoder", ENCODERS)
def test_padding_changes_no_class_score(encoder):
    network, texts = built(ClassifierNetwork, encoder, 11, 3), random_lists([1, 7, 4, WINDOW, WINDOW + 5])
    alone = torch.cat([network.scores(padded([text])) for text in texts])
    torch.testing.assert_close(network.scores(padded(texts, filler=9, extra=3)), alone)
    torch.testing.assert_close(network.scores(padded(texts[:3], filler=4)), alone[:3])


@pytest.mark.parametrize("encoder", ENCODERS)
def test_padding_changes_no_probability(encoder):
    network, sentences = built(LanguageNetwork, encoder, 11), random_lists([2, 7, 4])
    alone = sum(network.loss(padded([each])) for each in sentences)
    torch.testing.assert_close(network.loss(padded(sentences, filler=9, extra=2)), alone)


@pytest.mark.parametrize(("encoder", "attends"), TRANSLATORS)
def test_padding_changes_no_translation(encoder, attends):
    network = built(TranslatorNetwork, encoder, 11, 11, attends)
    sources, targets, limits = random_lists([1, 7, 4]), random_lists([6, 2, 4], 1), torch.tensor([9, 4, 6])
    alone = sum(
        network.loss(padded([source]), padded([target])) for source, target in zip(sources, targets, strict=True)
    )
    torch.testing.assert_close(network.loss(padded(sources, 9, 2), padded(targets, 5, 1)), alone)
    each = [beam_search(network, padded([source]), limits[[at]], 3, 1.0)[0] for at, source in enumerate(sources)]
    assert beam_search(network, padded(sources, 9, 2), limits, 3, 1.0) == each


@pytest.mark.parametrize(("encoder", "attends"), [*TRANSLATORS, *((each, None) for each in ENCODERS)])
def test_decoder_cannot_see_ahead_and_its_cache_is_exact(encoder, attends):
    network = (
        built(LanguageNetwork, encoder, 11) if attends is None else built(TranslatorNetwork, encoder, 11, 11, attends)
    )
    memory = () if attends is None else (network.memory(padded(random_lists([5, 3]))),)
    ids = padded(random_lists([8, 8], 1)).ids
    whole, other = (
        network.states(ids, *memory)[0],
        network.states(torch.cat([ids[:, :4], ids[:, 4:] - 1], 1), *memory)[0],
    )
    assert torch.equal(whole[:, :4], other[:, :4])
    assert not torch.allclose(whole[:, 4], other[:, 4])
    state = None
    for start, stop in ((0, 3), (3, 4), (4, 8)):
        states, state = network.states(ids[:, start:stop], *memory, state)
        torch.testing.assert_close(states, whole[:, start:stop])


@pytest.mark.parametrize(("encoder", "attends"), TRANSLATORS)
def test_a_beam_wide_enough_finds_the_likeliest_of_all(encoder, attends):
    network, sources = built(TranslatorNetwork, encoder, 11, 6, attends, seed=1), random_lists([4, 2, 6, 3])
    network.words.table.weight *= 6
    network.words.bias[END] = -3
    every = [list(each) for length in (1, 2, 3) for each in itertools.product((3, 4, 5), repeat=length)]
    targets, wanted = padded([[START, *each, END] for each in every]), []
    for source in sources:
        states = network.states(targets.ids[:, :-1], network.memory(padded([source] * len(every))))[0]
        scores = network.words.scores(*predicted(states, targets)).split((targets.lengths - 1).tolist())
        wanted.append(every[np.argmax([each.sum() for each in scores])])
    assert beam_search(network, padded(sources), torch.tensor([4] * 4), 27, 0.0) == wanted


def test_batches_hold_every_row_once_with_little_padding():
    random = np.random.default_rng(0)
    lengths = 1 + random.gamma(3, 7, 20_000).astype(int)
    examples = Examples((Sequences(np.zeros(lengths.max(), int), 0 * lengths, lengths),), lengths)
    first, second = examples.batches(700, random), examples.batches(700, random)
    assert sorted(np.concatenate(first)) == list(range(20_000))
    assert sum(len(rows) * lengths[rows].max() for rows in first) < 1.02 * lengths.sum()
    assert len(first) == len(second)
    assert len({frozenset(rows) for rows in first} & {frozenset(rows) for rows in second}) < len(first) / 10
