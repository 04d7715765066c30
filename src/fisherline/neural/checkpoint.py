"""A training run on disk, in the model file's format."""

import os
from pathlib import Path

import torch

from fisherline.errors import InputError
from fisherline.neural.training import Check, Run
from fisherline.store.model_file import ModelFile, damaged, read_model_file, write_model_file

KIND = "checkpoint"


class Checkpoint:
    """`identity` holds, by name, whatever must be the same for a run to go on."""

    def __init__(self, path: str | os.PathLike[str], identity: dict[str, str]) -> None:
        self.path, self.identity = path, identity

    def save(self, run: Run) -> None:
        metadata = {"identity": self.identity, "step": run.step, "seconds": run.seconds, "checks": run.checks}
        arrays = {str(at): each.cpu().numpy() for at, each in enumerate(run.tensors())}
        write_model_file(self.path, ModelFile(KIND, metadata, arrays))

    def resume(self, run: Run) -> None:
        """Take up the saved run, or else save this one, so that a path which cannot be written fails at once."""
        if not Path(self.path).exists():
            return self.save(run)
        kind, metadata, arrays = read_model_file(self.path)
        if kind != KIND:
            raise InputError(f"{self.path}: this is a model, not a checkpoint, and training would overwrite it.")
        try:
            changed = [name for name, value in self.identity.items() if metadata["identity"][name] != value]
            if not changed:
                for at, each in enumerate(run.tensors()):
                    each.copy_(torch.tensor(arrays[str(at)]).view(each.shape))
                run.step, run.seconds = max(0, int(metadata["step"])), float(metadata["seconds"])
                run.checks = [Check(*map(float, check)) for check in metadata["checks"]]
        except (KeyError, OverflowError, RuntimeError, TypeError, ValueError) as error:
            raise damaged(self.path) from error
        if changed:
            raise InputError(
                f"{self.path}: this checkpoint is of a run with other {' and '.join(changed)}. "
                "Restore them to go on, or name another file to start afresh."
            )
        return None
