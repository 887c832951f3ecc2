"""Avoids contention between the thread pools of NumPy's BLAS and torch."""

from contextlib import AbstractContextManager, nullcontext
from functools import cache

from threadpoolctl import ThreadpoolController

from hwrc.data.samples import Samples

_MIN_THREADED_PRODUCTS = 2e10
"""With fewer multiplications in the Gram sums, BLAS threads cost more time than they save."""

_get_controller = cache(ThreadpoolController)


def limit_blas_threads(train: Samples, unit_count: int) -> AbstractContextManager:
    """Return a context that limits BLAS to one thread if the regression on `train` is small.

    A small fit alternates between NumPy and torch every few milliseconds, and each library's idle
    threads busy-wait on the cores that the other needs.
    """
    row_count = sum(map(len, train.inputs)) if train.has_step_targets else len(train)
    if row_count * unit_count**2 >= _MIN_THREADED_PRODUCTS:
        return nullcontext()
    return _get_controller().limit(limits=1, user_api="blas")
