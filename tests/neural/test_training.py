"""The training loop, through each model."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import fisherline
from fisherline import InputError
from fisherline.neural import LanguageModel, SequenceClassifier, Translator
from fisherline.neural.training import Trainer

SMALL = {"width": 8, "layers": 1, "batch_size": 8}


def weights(model):
    return torch.cat([each.flatten() for each in model.network_.parameters()])


class Interrupted(KeyboardInterrupt):
    pass


@pytest.mark.parametrize(
    ("cls", "encoder"), [(LanguageModel, "lstm"), (Translator, "transformer"), (SequenceClassifier, "rnn")]
)
def test_resuming_equals_not_stopping(cls, encoder, letters, tmp_path, monkeypatch):
    texts, path, step = letters[:400], tmp_path / "run", Trainer.step
    data = (texts, [each[0] for each in texts]) if cls is SequenceClassifier else (texts,)
    whole = cls(encoder, epochs=2.6, **SMALL).fit(*data)
    assert len(whole.history_) == 2
    # Out of time after a step, then out of epochs, then interrupted after the first check.
    assert cls(encoder, time_budget=1e-6, **SMALL).fit(*data, checkpoint=path).history_[-1, 0] < 0.05
    cls(encoder, epochs=1.3, **SMALL).fit(*data, checkpoint=path)

    def interrupted_step(trainer, *arguments):
        if trainer.run.step == 107:
            raise Interrupted
        step(trainer, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "step", interrupted_step)
        with pytest.raises(Interrupted, match="goes on from the checkpoint"):
            cls(encoder, epochs=2.6, **SMALL).fit(*data, checkpoint=path)
    checks = []
    resumed = cls(encoder, epochs=2.6, **SMALL).fit(*data, checkpoint=path, on_check=checks.append)
    assert len(checks) == 1
    assert torch.equal(weights(resumed), weights(whole))
    np.testing.assert_array_equal(resumed.history_[:, [0, 2, 3]], whole.history_[:, [0, 2, 3]])


def test_a_checkpoint_is_never_taken_for_another_run_or_overwritten(letters, tmp_path):
    path, model = tmp_path / "run", LanguageModel(epochs=0.1, **SMALL)
    fisherline.save(model.fit(letters, checkpoint=path), tmp_path / "model")
    (tmp_path / "notes").write_text("mine")
    before = {each: each.read_bytes() for each in tmp_path.iterdir()}
    with pytest.raises(InputError, match="other data"):
        model.fit(letters[1:], checkpoint=path)
    with pytest.raises(InputError, match="other settings"):
        model.fresh(dropout=0.5).fit(letters, checkpoint=path)
    with pytest.raises(InputError, match="not a checkpoint"):
        model.fit(letters, checkpoint=tmp_path / "model")
    with pytest.raises(InputError, match="damaged"):
        model.fit(letters, checkpoint=tmp_path / "notes")
    with pytest.raises(InputError, match="is a checkpoint"):
        fisherline.load(path)
    assert before == {each: each.read_bytes() for each in tmp_path.iterdir()}


def test_stops_early_and_keeps_the_best_weights(letters):
    model = LanguageModel("rnn", width=32, dropout=0, learning_rate=0.01).fit(letters[100:130], letters[:100])
    losses = model.history_[:, 3]
    assert model.converged_
    assert losses.argmin() < len(losses) - 1
    assert np.log(model.perplexity(letters[:100])) == pytest.approx(losses.min(), rel=1e-5)


def test_a_step_is_pytorchs_adamw_after_clipping(letters, monkeypatch):
    """Also that the rate rises in a straight line."""
    update, twins = Trainer._update, []

    def checked_update(trainer, rate):
        twins[:] = twins or [each.detach().clone() for each in trainer.parameters]
        trainer.twin = getattr(trainer, "twin", None) or torch.optim.AdamW(twins, betas=(0.9, 0.98), weight_decay=0.05)
        for twin, each in zip(twins, trainer.parameters, strict=True):
            each.grad *= 50 if trainer.run.step % 2 else 0.1
            twin.grad = each.grad.clone()
        torch.nn.utils.clip_grad_norm_(twins, 1.0)
        trainer.twin.param_groups[0]["lr"] = 0.1 * (trainer.run.step + 1) / trainer.check_steps
        trainer.twin.step()
        update(trainer, rate)
        torch.testing.assert_close(trainer.run.weights, twins)

    monkeypatch.setattr(Trainer, "_update", checked_update)
    LanguageModel(learning_rate=0.1, epochs=0.05, **SMALL).fit(letters)
    assert twins


def fitted_weights(texts, seed=0):
    return weights(LanguageModel(epochs=0.5, random_state=seed, **SMALL).fit(texts)).detach().numpy()


def test_a_seed_fixes_the_result_in_threads_and_leaves_the_callers_generator(letters):
    before = torch.get_rng_state()
    alone = fitted_weights(letters[:300])
    assert torch.equal(torch.get_rng_state(), before)
    assert not np.array_equal(alone, fitted_weights(letters[:300], 1))
    with ThreadPoolExecutor(3) as pool:
        for found in pool.map(fitted_weights, [letters[:300]] * 3):
            np.testing.assert_array_equal(found, alone)


def large_product(_):
    return float((torch.ones(600, 600) @ torch.ones(600, 600)).exp2().isinf().sum())


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.skipif(torch.cuda.is_available(), reason="CUDA does not outlive a fork")
def test_fit_after_a_fork(letters):
    wanted = fitted_weights(letters[:300]), large_product(None)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(large_product, [None]).get(300) == wanted[1]
        np.testing.assert_array_equal(pool.apply_async(fitted_weights, [letters[:300]]).get(300), wanted[0])


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"encoder": "cnn"}, "encoder must be one of"),
        ({"width": 7}, "multiple of 2"),
        ({"encoder": "transformer", "width": 10}, "multiple of 4"),
        ({"width": 10**6}, "width must be"),
        ({"dropout": 1}, "dropout must be"),
        ({"epochs": 0}, "epochs must be"),
        ({"time_budget": "1h"}, "time_budget must be"),
        ({"random_state": -1}, "random_state must be"),
    ],
)
def test_bad_parameters(parameters, message):
    with pytest.raises(InputError, match=message):
        LanguageModel(**parameters).fit(["a b"])
