"""Training tokens a second, against a plain padded loop over the same network: python -m bench.neural_speed [TEXT]

The plain loop takes shuffled batches of the same mean size, pads each to its longest, takes the cross entropy of all
scores with padding ignored, clips, and steps with PyTorch's AdamW. Its batches are made before the clock starts.
The two loops take turns of half a second, so that both meet the same machine.
"""

import itertools
import sys
import time
from unittest import mock

import numpy as np
import torch
from torch.nn import functional

from bench.neural_quality import multi30k, ptb
from bench.text_data import trec
from fisherline.neural import LanguageModel, SequenceClassifier, Translator
from fisherline.neural.networks import SMOOTHING
from fisherline.neural.training import Trainer

TURNS, TURN_SECONDS = 8, 0.5


class Prepared(Exception):
    """Carries the trainer out of `fit`."""


def trainer_of(model, *data):
    def stop(trainer, *_):
        raise Prepared(trainer)

    with mock.patch.object(Trainer, "train", stop):
        try:
            model.fit(*data)
        except Prepared as prepared:
            return prepared.args[0]


def _word_loss(words, states, sentence, smoothing):
    scores = functional.linear(states, words.table.weight, words.bias).flatten(0, 1)
    targets = sentence.ids[:, 1:].masked_fill(~sentence.inside()[:, 1:], -100).flatten()
    return functional.cross_entropy(scores, targets, label_smoothing=smoothing)


def language_loss(network, sentence):
    return _word_loss(network.words, network.states(sentence.ids[:, :-1])[0], sentence, 0.0)


def translation_loss(network, source, target):
    return _word_loss(network.words, network.states(target.ids[:, :-1], network.memory(source))[0], target, SMOOTHING)


def class_loss(network, text, codes, _):
    return functional.cross_entropy(network.scores(text), codes, label_smoothing=SMOOTHING)


def plain_steps(trainer, loss):
    network, examples, size = trainer.network.train(), trainer.examples, trainer.plan.batch_size
    order = np.random.default_rng(0).permutation(len(examples))[: 300 * size]
    batches = [(rows, examples[rows].tensors(network.device)) for rows in np.array_split(order, len(order) // size)]
    optimizer = torch.optim.AdamW(network.parameters(), 1e-4)
    for rows, batch in itertools.cycle(batches):
        optimizer.zero_grad()
        loss(network, *batch).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
        yield rows


def our_steps(trainer):
    for rows in trainer._batches():
        trainer.step(rows, 1e-4)
        yield rows


def speeds(trainer, loss):
    """Tokens a second, without padding: ours, then the plain loop's."""
    lengths = sum(side.lengths for side in trainer.examples.sides)
    loops, tokens, seconds = (our_steps(trainer), plain_steps(trainer, loss)), np.zeros(2), np.zeros(2)
    for loop in loops * 2:
        next(loop)
    for at, loop in list(enumerate(loops)) * TURNS:
        start = time.perf_counter()
        while time.perf_counter() - start < TURN_SECONDS:
            tokens[at] += lengths[next(loop)].sum()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        seconds[at] += time.perf_counter() - start
    return tokens / seconds


TASKS = {
    "language model, ptb_lm": (LanguageModel, lambda: [ptb("train")], language_loss),
    "translator, multi30k": (Translator, lambda: multi30k("train"), translation_loss),
    "classifier, trec": (SequenceClassifier, lambda: trec()[0], class_loss),
}


def main():
    for (name, (cls, data, loss)), encoder in itertools.product(TASKS.items(), ("lstm", "gru", "transformer")):
        if all(text in f"{name} {encoder}" for text in sys.argv[1:]):
            ours, plain = speeds(trainer_of(cls(encoder), *data()), loss)
            print(f"| {name} | {encoder} | {ours / plain:.1f}x | {ours:,.0f} | {plain:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
