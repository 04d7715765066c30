"""The best translation of each source in a batch, by beam search with the decoder's states carried along."""

import math

import torch

from fisherline.language.sentence_model import END, START, UNKNOWN
from fisherline.neural.batches import Padded
from fisherline.neural.networks import TranslatorNetwork

# The last pieces of a sentence often cost next to nothing, and so raise its merit.
_GRACE = 3


def beam_search(
    network: TranslatorNetwork, source: Padded, limits: torch.Tensor, beam: int, length_penalty: float
) -> list[list[int]]:
    """A translation's merit is its log probability / length^penalty, with </s> counted, and forced at its limit.

    A source leaves the batch once no open hypothesis could beat its best finished one with a few free pieces.
    """
    device, memory, state = network.device, network.memory(source), None
    open_rows, limits = torch.arange(len(limits), device=device), limits.to(device)
    found = torch.full((len(limits), int(limits.max()) + 1), END, device=device)
    merits = torch.full((len(limits),), -math.inf, device=device)
    # (sources, hypotheses) and (sources, hypotheses, tokens)
    totals, paths = torch.zeros(len(limits), 1, device=device), torch.full((len(limits), 1, 1), START, device=device)
    while len(open_rows):
        (count, width, length), each = paths.shape, torch.arange(len(paths), device=device)
        states, state = network.states(paths[:, :, -1].reshape(-1, 1), memory, state)
        logs, scale = network.words.log_probabilities(states[:, 0]), length**length_penalty
        # A source that is not empty never gets an empty translation.
        if length > 1:
            merit, which = ((totals + logs[:, END].view(count, width)) / scale).max(1)
            better = merit > merits[open_rows]
            merits[open_rows[better]] = merit[better]
            found[open_rows[better], : length - 1] = paths[each, which, 1:][better]
        logs[:, [START, END, UNKNOWN]] = -math.inf
        logs, words = logs.topk(min(beam, logs.shape[1]), sorted=False)
        totals, picks = (totals.view(-1, 1) + logs).view(count, -1).topk(min(beam, width * logs.shape[1]))
        parents = each[:, None] * width + picks // logs.shape[1]
        paths = torch.cat([paths.flatten(0, 1)[parents], words.view(count, -1).gather(1, picks)[..., None]], 2)
        going = (totals[:, 0] / (length + _GRACE) ** length_penalty > merits[open_rows]) & (length < limits[open_rows])
        if not going.all():
            open_rows, totals, paths, parents = (part[going] for part in (open_rows, totals, paths, parents))
            memory = memory.take(going)
        state = [part.index_select(0, parents.flatten()) for part in state]
    return [row[: row.index(END)] for row in found.tolist()]
