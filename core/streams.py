"""Working through long streams in bounded memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_ahead(work: Callable[[Item], Result], items: Iterable[Item], threads: int) -> Iterator[Result]:
    """Like `map`, with the work on threads, and at most two items a thread in memory."""
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) >= 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def chunks(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    stream = iter(items)
    while chunk := list(islice(stream, size)):
        yield chunk


def read_ahead(items: Iterable[Item], count: int) -> Iterator[Item]:
    """Produce up to `count` items in advance, on a thread."""
    stream, pending = iter(items), deque[Future[list[Item]]]()
    pool = ThreadPoolExecutor(1)
    try:
        while True:
            pending.extend(pool.submit(list, islice(stream, 1)) for _ in range(count - len(pending)))
            if not (produced := pending.popleft().result()):
                return
            yield produced[0]
    finally:
        pool.shutdown(cancel_futures=True)
