"""Walks over graphs, such as values through their operands or functions through their calls, and over trees."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from typing import TypeVar

Item = TypeVar("Item")
Node = TypeVar("Node", bound=Hashable)


def reachable(starts: Iterable[Node], successors: Callable[[Node], Iterable[Node]]) -> Iterator[Node]:
    """The starts and all that they lead to, each once, depth first and from the last. It takes no recursion."""
    seen, pending = set(), list(starts)
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            yield node
            pending += successors(node)


def ends(start: Node, successors: Callable[[Node], Collection[Node]]) -> list[Node]:
    """What `start` leads to that leads nowhere."""
    found, seen, pending = [], set(), [start]
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            pending += (following := successors(node))
            if not following:
                found.append(node)
    return found


def reduce_in_pairs(combine: Callable[[Item, Item], Item], items: Sequence[Item]) -> Item:
    """Combine neighbours, in a balanced tree. The number of items is a power of two."""
    while len(items) > 1:
        items = list(map(combine, items[::2], items[1::2]))
    return items[0]
