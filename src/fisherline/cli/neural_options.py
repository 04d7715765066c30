"""The options that `lm train` and `translate train` pass to the training loop."""

from pathlib import Path
from typing import Annotated, Any, NamedTuple

from typer import Option

from fisherline.cli.console import tell
from fisherline.errors import InputError


class Training(NamedTuple):
    """`parameters` has only those that were given."""

    parameters: dict[str, Any]
    checkpoint: Path | None

    def check_apart_from(self, output: Path) -> None:
        if self.checkpoint and self.checkpoint.resolve() == output.resolve():
            raise InputError(f"{output}: the model would overwrite the checkpoint. Give each a file of its own.")

    def watched(self) -> dict[str, Any]:
        """The keywords of `fit`."""
        return {"checkpoint": self.checkpoint, "on_check": _tell_check}


def _tell_check(check: Any) -> None:
    losses = f"loss {check.training_loss:.3f}, held out {check.held_out_loss:.3f}"
    tell("note", [f"Epoch {check.epoch:.1f} after {check.seconds:.0f} s: {losses}."])


def training(
    width: Annotated[int | None, Option(help="The size of the network's states; 256.")] = None,
    layers: Annotated[int | None, Option(help="Its depth; 1, or 2 for the Transformer.")] = None,
    heads: Annotated[int | None, Option(help="The Transformer's attention heads; 4.")] = None,
    dropout: Annotated[float | None, Option(help="The share of features dropped in training.")] = None,
    batch_size: Annotated[int | None, Option(help="Sentences in a step, on average.")] = None,
    learning_rate: Annotated[float | None, Option(help="The step size after warm-up.")] = None,
    epochs: Annotated[float | None, Option(help="The most passes; by default until there is no more gain.")] = None,
    patience: Annotated[int | None, Option(help="Stop after this many checks without gain; 2.")] = None,
    minutes: Annotated[float | None, Option(min=1e-6, help="Stop training after this long.")] = None,
    seed: Annotated[int | None, Option(min=0, help="Seed for whatever is random; 0.")] = None,
    checkpoint: Annotated[
        Path | None, Option(metavar="FILE", help="Keep the run in this file, and go on from it if it is there.")
    ] = None,
) -> Training:
    given = dict(locals())
    given |= {"time_budget": minutes and 60 * minutes, "random_state": seed}
    others = ("minutes", "seed", "checkpoint")
    return Training({key: value for key, value in given.items() if value is not None and key not in others}, checkpoint)
