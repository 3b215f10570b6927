"""Using a second core. Our arrays are too small to split, so two jobs run side by side on one core each."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

import torch
from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)


@contextmanager
def unsplit() -> Iterator[None]:
    """Keep torch and BLAS to the calling thread. Their idle workers would spin on the other core."""
    n_threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with _controller().limit(limits=1, user_api="blas"):
            yield
    finally:
        torch.set_num_threads(n_threads)


@contextmanager
def second_core() -> Iterator[ThreadPoolExecutor]:
    """Runs jobs in order beside the caller, and waits for them at the end."""
    with unsplit(), ThreadPoolExecutor(1) as executor:
        yield executor
