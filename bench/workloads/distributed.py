"""Logistic regression on a Dask cluster of two worker processes."""

from functools import partial

import fisherline
from bench import data
from bench.harness import workload
from bench.workloads.regression import logistic_contest


@workload("logistic on Dask, dense 1M x 50 x 2", target=5)
def logistic():
    import dask.array as da
    from dask_ml.linear_model import LogisticRegression
    from distributed import Client, wait

    client = Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    X, y = data.dense(1_000_000, 50, 2)
    lazy = client.persist([da.from_array(X, (250_000, -1)), da.from_array(y, 250_000)])
    wait(lazy)

    def peer(solver, tol):
        return LogisticRegression(solver=solver, tol=tol, max_iter=1000).fit(*lazy)

    peers = {
        f"dask-ml {solver}": [partial(peer, solver, 10.0**-k) for k in range(2, 9)] for solver in ("newton", "lbfgs")
    }
    contest = logistic_contest(X, y, peers)
    contest.ours, contest.in_process = lambda: fisherline.LogisticRegression().fit(*lazy), False
    contest.close = lambda: client.shutdown()
    return contest
