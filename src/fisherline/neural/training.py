"""The one training loop: AdamW with warm-up and clipping, on batches of like length.

What is checked and kept is a running average of the weights, which is as good at any step as a schedule that had
been planned to end there. So a run can stop when its time is up, and go on later as if it had not stopped.
"""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.optim.adamw import adamw

from fisherline.arrays import Array
from fisherline.errors import InputError
from fisherline.neural.batches import SCORING_TOKENS, Examples
from fisherline.neural.hardware import computing
from fisherline.neural.layers import Dropout
from fisherline.neural.networks import Network
from fisherline.rows.progress import tracked

# The held-out loss is checked once an epoch, but within these many steps.
_CHECK_STEPS = (100, 1000)
_MOST_WARM_UP_STEPS = 200
_LEAST_GAIN = 0.003
_LONGEST_GRADIENT = 1.0
_WEIGHT_DECAY = 0.05
_AVERAGE_EVERY = 4
# The average is mostly over the last tenth of the steps.
_RECENCY = 9


class Plan(NamedTuple):
    batch_size: int
    learning_rate: float
    seed: int
    epochs: float
    patience: int
    seconds: float


class Check(NamedTuple):
    """Losses are in nats for each prediction, and `seconds` adds up all runs so far."""

    epoch: float
    seconds: float
    training_loss: float
    held_out_loss: float


@dataclass
class Run:
    """Everything that the next step depends on. `recent` is the loss and its count since the last check."""

    weights: list[Tensor]
    average: list[Tensor]
    best: list[Tensor]
    means: list[Tensor]
    squares: list[Tensor]
    updates: list[Tensor]
    recent: Tensor
    step: int = 0
    seconds: float = 0.0
    checks: list[Check] = field(default_factory=list)

    @classmethod
    def of(cls, network: Network) -> "Run":
        weights = [each.data for each in network.parameters()]
        average, best = ([each.clone() for each in weights] for _ in range(2))
        means, squares = ([torch.zeros_like(each) for each in weights] for _ in range(2))
        updates = [each.new_zeros(()) for each in weights]
        return cls(weights, average, best, means, squares, updates, weights[0].new_zeros(2))

    def tensors(self) -> list[Tensor]:
        return [*self.weights, *self.average, *self.best, *self.means, *self.squares, *self.updates, self.recent]

    def least_loss(self) -> float:
        return min((check.held_out_loss for check in self.checks), default=math.inf)

    def stalls(self) -> list[bool]:
        """For each check, whether it failed to improve on those before it."""
        losses = np.array([math.inf, *(check.held_out_loss for check in self.checks)])
        return (losses[1:] >= np.minimum.accumulate(losses)[:-1] - _LEAST_GAIN).tolist()


class Outcome(NamedTuple):
    checks: list[Check]
    converged: bool


class Trainer:
    """`save` is called with the run after each check and at the end, and `on_check` with each check."""

    def __init__(self, network: Network, examples: Examples, held_out: Examples, plan: Plan) -> None:
        self.network, self.examples, self.held_out, self.plan = network, examples, held_out, plan
        # A small set is cut finer, or every epoch would be one step.
        self.tokens = examples.sizes().mean() * min(plan.batch_size, max(8, len(examples) // 8))
        self.epoch_steps = len(examples.batches(self.tokens))
        self.check_steps = int(np.clip(self.epoch_steps, *_CHECK_STEPS))
        self.run, self.parameters = Run.of(network), list(network.parameters())
        self.generator = torch.Generator(network.device)
        self._mean_count = float(examples.counts.sum()) / self.epoch_steps

    def train(self, save: Callable[[Run], None], on_check: Callable[[Check], None]) -> Outcome:
        """Leaves the network with its best weights."""
        run, started = self.run, time.monotonic()
        origin, last_step = started - run.seconds, self.plan.epochs * self.epoch_steps
        self._set_generator(self.generator)
        try:
            batches = self._batches()
            while not self._converged() and run.step < last_step:
                stop = math.ceil(min(last_step, (run.step // self.check_steps + 1) * self.check_steps))
                rate = self.plan.learning_rate * 0.5 ** sum(run.stalls())
                for _ in tracked(range(run.step, stop), f"Epoch {run.step // self.epoch_steps + 1}", stop - run.step):
                    self.step(next(batches), rate)
                    if time.monotonic() - started > self.plan.seconds:
                        last_step = run.step
                        break
                if run.step % self.check_steps == 0:
                    run.checks.append(self._check(origin, on_check))
                    run.recent.zero_()
                run.seconds = time.monotonic() - origin
                save(run)
            # A check between the usual ones is not saved, since a run that went on would not have made it.
            checks = run.checks + ([self._check(origin, on_check)] if run.step % self.check_steps else [])
        finally:
            self._set_generator(None)
        if all(math.isinf(check.held_out_loss) for check in checks):
            raise InputError(f"Training diverged. Lower the learning rate from {self.plan.learning_rate:g}.")
        _copy(run.best, run.weights)
        self.network.eval().zero_grad()
        return Outcome(checks, self._converged())

    def _set_generator(self, generator: torch.Generator | None) -> None:
        for module in self.network.modules():
            if isinstance(module, Dropout):
                module.generator = generator

    def _converged(self) -> bool:
        return self.run.stalls()[-self.plan.patience :] == [True] * self.plan.patience

    def _batches(self) -> Iterator[Array]:
        """From the current step on. An epoch's order depends on its number alone."""
        while True:
            epoch, done = divmod(self.run.step, self.epoch_steps)
            yield from self.examples.batches(self.tokens, np.random.default_rng([self.plan.seed, epoch]))[done:]

    def step(self, rows: Array, rate: float) -> None:
        run, batch = self.run, self.examples[rows]
        self.generator.manual_seed(self.plan.seed + run.step + 1)
        if not self.network.training:
            self.network.train()
        for each in self.parameters:
            each.grad = None
        with computing(gradients=True):
            loss = self.network.loss(*batch.tensors(self.network.device))
            # Dividing by the batch's own count would give long texts, which come few to a batch, more weight.
            (loss / self._mean_count).backward()
        with computing():
            run.recent[0] += loss
            run.recent[1] += float(batch.counts.sum())
            self._update(rate * min(1, (run.step + 1) / min(self.check_steps, _MOST_WARM_UP_STEPS)))
            run.step += 1
            if run.step % _AVERAGE_EVERY == 0:
                share = (_RECENCY + 1) / (run.step // _AVERAGE_EVERY + _RECENCY)
                for average, weights in zip(run.average, run.weights, strict=True):
                    average.lerp_(weights, share)

    def _update(self, rate: float) -> None:
        """The functional form of AdamW clips as it goes, and its class would take two seconds to import."""
        # Without attention, nothing reads the encoder's normalised states.
        run, gradients = self.run, [torch.zeros_like(p) if p.grad is None else p.grad for p in self.parameters]
        length = torch.nn.utils.get_total_norm(gradients, foreach=True)
        adamw(
            run.weights,
            gradients,
            run.means,
            run.squares,
            [],
            run.updates,
            fused=True,
            grad_scale=(length / _LONGEST_GRADIENT).clamp(min=1),
            amsgrad=False,
            beta1=0.9,
            beta2=0.98,
            lr=rate,
            weight_decay=_WEIGHT_DECAY,
            eps=1e-8,
            maximize=False,
        )

    def _check(self, origin: float, on_check: Callable[[Check], None]) -> Check:
        run, network = self.run, self.network.eval()
        current = [each.clone() for each in run.weights]
        # Before the first averaging, the average is still the starting point.
        _copy(run.average if run.step >= _AVERAGE_EVERY else current, run.weights)
        with computing():
            parts = (self.held_out[rows].tensors(network.device) for rows in self.held_out.batches(SCORING_TOKENS))
            loss = float(torch.stack([network.loss(*part) for part in parts]).sum(0).min()) / self.held_out.counts.sum()
        loss = float(loss) if math.isfinite(loss) else math.inf
        if loss < run.least_loss():
            _copy(run.weights, run.best)
        _copy(current, run.weights)
        check = Check(
            run.step / self.epoch_steps, time.monotonic() - origin, float(run.recent[0] / run.recent[1]), loss
        )
        on_check(check)
        return check


def _copy(sources: list[Tensor], targets: list[Tensor]) -> None:
    for source, target in zip(sources, targets, strict=True):
        target.copy_(source)
