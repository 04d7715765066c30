import importlib.util

import numpy as np
import pytest

collect_ignore_glob = [] if importlib.util.find_spec("torch") else ["test_*.py"]


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    """These networks are too small to share out, and a second worker needs the other core."""
    monkeypatch.setenv("FISHERLINE_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def letters():
    """Distinct sequences of one to five letters, of which the first hundred are for testing."""
    random = np.random.default_rng(0)
    return list(dict.fromkeys(" ".join(random.choice(list("abcdef"), random.integers(1, 6))) for _ in range(4000)))
