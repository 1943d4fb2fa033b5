"""Runs independent pieces of work on this machine's cores, or on a dask cluster."""

import os
import pickle
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import lru_cache
from importlib import metadata
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from calibrate._core.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")

_PACKAGE = "safety-calibrate"
_client: ContextVar[Any] = ContextVar("client", default=None)
_thread = threading.local()
_one_at_a_time = threading.Lock()


def core_count() -> int:
    """The number of cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@contextmanager
def cluster(scheduler: Any) -> Iterator[None]:
    """Runs designs, replicates and refits on dask.distributed.

    Parameters
    ----------
    scheduler : str or distributed.Client
        A scheduler's address, or a client.

    Returns
    -------
    context manager
        Work within it goes to the cluster, and gives the same numbers.

    Examples
    --------
    >>> with calibrate.cluster(client):
    ...     indices = calibrate.sobol(fit)
    """
    own = _connect(scheduler) if isinstance(scheduler, str) else None
    token = _client.set(own or scheduler)
    try:
        _check_versions(own or scheduler)
        yield
    finally:
        _client.reset(token)
        if own is not None:
            own.close()


def parallel_map(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    *,
    threads: bool = True,
    remote: bool = True,
) -> Iterator[Result]:
    """`map`, in order, with only a few items in hand at a time.

    A result must depend on its item alone, so that every route gives the same numbers. With
    `remote`, the function and the items must pickle. Nested calls run on the calling thread.
    """
    client = _client.get() if remote else None
    if client is not None:
        import cloudpickle

        # Workers may have joined since.
        _check_versions(client)
        in_hand = 4 * max(sum(client.nthreads().values()), 1)
        sent = cloudpickle.dumps(function), threads
        yield from _in_order(
            lambda item: client.submit(_remotely, *sent, item, pure=False), items, in_hand
        )
    elif not threads or core_count() == 1 or getattr(_thread, "is_worker", False):
        yield from map(function, items)
    else:
        with ThreadPoolExecutor(core_count()) as pool:
            yield from _in_order(
                lambda item: pool.submit(_as_worker, function, item), items, 4 * core_count()
            )


def _as_worker(function: Callable[[Item], Result], item: Item) -> Result:
    _thread.is_worker = True
    return function(item)


def _remotely(pickled: bytes, threads: bool, item: Any) -> Any:
    with _one_at_a_time:
        function = _unpickled(pickled)
    with nullcontext() if threads else _one_at_a_time, threadpool_limits(1):
        return _as_worker(function, item)


@lru_cache(maxsize=2)
def _unpickled(pickled: bytes) -> Any:
    """Once a process, so that what the function compiles serves all of its items."""
    return pickle.loads(pickled)


def _in_order(submit: Callable[[Item], Any], items: Iterable[Item], in_hand: int) -> Iterator[Any]:
    pending: deque[Any] = deque()
    try:
        for item in items:
            pending.append(submit(item))
            if len(pending) >= in_hand:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def _check_versions(client: Any) -> None:
    """Functions are sent by name, so a worker would run its own version of them."""
    ours = metadata.version(_PACKAGE)
    for worker, theirs in client.run(metadata.version, _PACKAGE, on_error="return").items():
        if theirs != ours:
            has = f"version {theirs}" if isinstance(theirs, str) else "no copy"
            raise InputError(
                f"the worker at {worker} has {has} of {_PACKAGE}, and this machine has {ours}; "
                f"install {ours} on every worker, and start them again"
            )


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            "--scheduler needs dask; install it with: pip install distributed"
        ) from None
    try:
        return Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"--scheduler {address}: no scheduler answered ({error}); "
            "give the address that `dask scheduler` printed"
        ) from None
