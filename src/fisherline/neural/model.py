"""What the three neural models share: their parameters, the call to the training loop, and their saved network."""

import math
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
import torch

from fisherline.arrays import Array
from fisherline.errors import InputError
from fisherline.models.inputs import check_choice, check_number
from fisherline.neural import ENCODERS
from fisherline.neural.batches import Examples
from fisherline.neural.checkpoint import Checkpoint
from fisherline.neural.hardware import best_device
from fisherline.neural.layers import Shape
from fisherline.neural.networks import Network
from fisherline.neural.training import Check, Plan, Trainer
from fisherline.store.persistent import Persistent

if TYPE_CHECKING:
    from fisherline.analysis.summary import Summary

CheckpointPath: TypeAlias = str | os.PathLike[str] | None
OnCheck: TypeAlias = Callable[[Check], None] | None

MAX_WIDTH, MAX_LAYERS, MAX_WEIGHTS = 4096, 48, 1_000_000_000
# With fewer examples than this none is held out, and training stops when it has learnt them.
_WORTH_HOLDING_OUT = 100
_MOST_HELD_OUT = 2000


class Defaults(NamedTuple):
    """What a parameter of None stands for."""

    layers: int
    dropout: float
    learning_rate: float


class NeuralModel(Persistent):
    """encoder: "rnn", "lstm", "gru" or "transformer".
    width, layers, heads: the size of a state, the depth, and the Transformer's attention heads.
    batch_size: the sequences in a step, on average. A batch of long ones has fewer.
    epochs, time_budget: the most passes over the data, and the most seconds for one call of `fit`.
    patience: stop after this many checks in a row at which the held-out loss has not improved.
    """

    _saved: tuple[str, ...] = ("network_", "history_", "converged_")
    _network: type[Network]
    # For a recurrent encoder, and for the Transformer.
    _defaults: tuple[Defaults, Defaults]
    _held_out_share = 0.05

    encoder: str
    width: int
    layers: int | None
    heads: int
    dropout: float | None
    batch_size: int
    learning_rate: float | None
    epochs: float | None
    patience: int
    time_budget: float | None
    random_state: int | None
    network_: Any
    history_: Array
    converged_: bool

    def _settings(self) -> tuple[Shape, Plan]:
        defaults = self._defaults[self.encoder == "transformer"]._asdict()
        chosen = Defaults(*(usual if (own := getattr(self, name)) is None else own for name, usual in defaults.items()))
        shape = _checked(Shape(self.encoder, self.width, chosen.layers, self.heads, chosen.dropout))
        check_number("learning_rate", chosen.learning_rate, 1e-9, 1)
        for name in ("batch_size", "patience"):
            check_number(name, getattr(self, name), 1, 10**6, whole=True)
        epochs, seconds = (math.inf if each is None else each for each in (self.epochs, self.time_budget))
        check_number("epochs", epochs, 1e-9)
        check_number("time_budget", seconds, 1e-9)
        if self.random_state is not None:
            check_number("random_state", self.random_state, 0, whole=True)
        seed = int(np.random.default_rng(self.random_state).integers(1 << 31))
        return shape, Plan(int(self.batch_size), float(chosen.learning_rate), seed, epochs, int(self.patience), seconds)

    def _check_parameters(self) -> None:
        self._settings()

    def _divided(self, count: int, classes: Array | None = None) -> tuple[Array, Array]:
        """The examples to train on, and those on which to check. Every class keeps one to train on."""
        order = np.random.default_rng(self._settings()[1].seed).permutation(count)
        free = order if classes is None else np.delete(order, np.unique(classes[order], return_index=True)[1])
        if len(free) < _WORTH_HOLDING_OUT:
            return order, order
        held = free[: min(_MOST_HELD_OUT, math.ceil(self._held_out_share * count))]
        return np.setdiff1d(order, held), np.sort(held)

    def _new_network(self, *sizes: int) -> Any:
        shape, plan = self._settings()
        network = _built(self._network, shape, sizes, MAX_WEIGHTS)
        network.randomise(plan.seed)
        return network

    def _train(
        self, network: Network, examples: Examples, held_out: Examples, path: CheckpointPath, on_check: OnCheck
    ) -> dict[str, Any]:
        """The fitted attributes."""
        shape, plan = self._settings()
        trainer = Trainer(network.to(best_device()), examples, held_out, plan)
        checkpoint = None
        if path is not None:
            if self.random_state is None:
                raise InputError("A checkpoint needs a random_state, or the run could not go on as it began.")
            identity = {
                "data": f"{examples.checksum()} {held_out.checksum()}",
                "settings": repr((self.kind, *shape, *network.sizes, plan.batch_size, plan.learning_rate, plan.seed)),
            }
            checkpoint = Checkpoint(path, identity)
            checkpoint.resume(trainer.run)
        try:
            outcome = trainer.train(checkpoint.save if checkpoint else _ignore, on_check or _ignore)
        except KeyboardInterrupt as interrupt:
            if checkpoint:
                interrupt.add_note(f"The same command goes on from the checkpoint {path}.")
            raise
        return {"network_": network, "history_": np.array(outcome.checks), "converged_": outcome.converged}

    def _summary(self, **facts: Any) -> "Summary":
        from fisherline.analysis.summary import Summary

        summary = Summary(self.title, self._network_facts() | facts, notes=list(self.__dict__.get("diagnostics_", ())))
        return self._with_history(summary)

    def _network_facts(self) -> dict[str, Any]:
        shape = self.network_.shape
        weights = sum(each.numel() for each in self.network_.parameters())
        return {"encoder": shape.encoder, "width": shape.width, "layers": shape.layers, "weights": weights}

    def _with_history(self, summary: "Summary") -> "Summary":
        table = dict(zip(Check._fields, self.history_.T, strict=True))
        summary.add("history", "Training; the weights with the least held-out loss are kept", table)
        if not self.converged_:
            summary.notes.append("Training ran out of epochs or time, and more of it might do better.")
        return summary

    def state(self) -> dict[str, Any]:
        state, network = super().state(), self.network_
        weights = {name: each.cpu().numpy() for name, each in network.state_dict().items()}
        return state | {"network_": {"shape": network.shape._asdict(), "sizes": network.sizes, "weights": weights}}

    def _restored(self, state: dict[str, Any], *sizes: int) -> dict[str, Any]:
        """The state with its network built. The network's sizes must open with those given."""
        saved, history = state["network_"], state["history_"]
        if saved["sizes"][: len(sizes)] != sizes or history.shape[1:] != (len(Check._fields),):
            raise ValueError("the network does not fit the rest of the model")
        if not all(each.dtype == np.float32 and np.isfinite(each).all() for each in saved["weights"].values()):
            raise ValueError("the weights are not finite")
        count = sum(each.size for each in saved["weights"].values())
        try:
            network = _built(self._network, _checked(Shape(**saved["shape"])), saved["sizes"], count)
            network.load_state_dict({name: torch.tensor(each) for name, each in saved["weights"].items()})
        except RuntimeError as error:
            raise ValueError("the weights do not fit the network") from error
        return state | {"network_": network.to(best_device()).eval(), "converged_": bool(state["converged_"])}


def _ignore(_: Any) -> None:
    pass


def _checked(shape: Shape) -> Shape:
    check_choice("encoder", shape.encoder, ENCODERS)
    check_number("width", shape.width, 2, MAX_WIDTH, whole=True)
    check_number("layers", shape.layers, 1, MAX_LAYERS, whole=True)
    check_number("heads", shape.heads, 1, MAX_WIDTH, whole=True)
    check_number("dropout", shape.dropout, 0, 0.9)
    if shape.width % (unit := math.lcm(2, shape.heads) if shape.encoder == "transformer" else 2):
        raise InputError(f"width must be a multiple of {unit}, not {shape.width}.")
    return Shape(shape.encoder, int(shape.width), int(shape.layers), int(shape.heads), float(shape.dropout))


def _built(network: type[Network], shape: Shape, sizes: tuple[int, ...], most_weights: int) -> Network:
    """Refused, before any memory is taken, if it is sure to have more than `most_weights`."""
    least = shape.width * (shape.layers * shape.width + sum(map(abs, sizes)) - 1)
    if least > most_weights:
        raise InputError(f"This network would have over {least:,} weights, and the limit is {most_weights:,}.")
    # PyTorch's layers draw their first weights from the caller's generator.
    with torch.random.fork_rng(devices=[]):
        return network(shape, *sizes)
