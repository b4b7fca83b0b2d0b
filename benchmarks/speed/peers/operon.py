"""Symbolic regression with pyoperon. It has no Python 3.15 build, so this module must stay valid Python 3.14."""

import time

import numpy as np


def time_operon_program(X: np.ndarray, y: np.ndarray, population_size: int, generation_count: int) -> dict[str, float]:
    """Report the mean time per evaluated program of one single-threaded run on `X` and `y`."""
    from pyoperon.sklearn import SymbolicRegressor  # Installed only for the peer's interpreter.

    start = time.perf_counter()
    regressor = SymbolicRegressor(
        population_size=population_size,
        pool_size=population_size,
        generations=generation_count,
        allowed_symbols="add,sub,mul,div,fmin,fmax,constant,variable",
        max_length=48,
        optimizer_iterations=0,
        n_threads=1,
        random_state=0,
    )
    regressor.fit(X, y.astype(float))
    return {"seconds": (time.perf_counter() - start) / regressor.stats_["evaluation_count"]}
