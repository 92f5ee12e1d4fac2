"""How long work tells its job how far it has come."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")

Progress = Callable[[float, str], None]
"""Takes the share done and the stage's name. It is called often, so it must be cheap."""
Tick = Callable[[float], None]
"""Takes the share of one piece of work that is done."""


def no_tick(_: float) -> None:
    return None


def part_of(tick: Tick, done: float, share: float) -> Tick:
    """For a piece of the work that starts at `done` and takes `share` of it."""
    return lambda fraction: tick(done + share * fraction)


def ticking(items: Iterable[Item], count: int, tick: Tick) -> Iterator[Item]:
    """Reports progress once each of `count` items has been dealt with."""
    for done, item in enumerate(items, 1):
        yield item
        tick(done / count)
