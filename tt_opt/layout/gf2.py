"""Linear algebra over GF(2). A vector is an int, and a matrix is the sequence of its columns."""

from collections.abc import Iterable, Sequence


def log2(size: int) -> int:
    return size.bit_length() - 1


def powers_of_two(start: int, stop: int) -> list[int]:
    """start, 2 * start, … below stop."""
    return [start << bit for bit in range(max(0, log2(stop) - log2(start)))]


def combine(columns: Sequence[int], index: int) -> int:
    """The matrix times a vector: the XOR of the columns that the bits of `index` pick."""
    total = 0
    for column in columns:
        if index & 1:
            total ^= column
        index >>= 1
    return total


def all_combinations(columns: Iterable[int]) -> list[int]:
    """`combine(columns, index)` for every index in turn."""
    values = [0]
    for column in columns:
        values += [value ^ column for value in values]
    return values


def union(vectors: Iterable[int]) -> int:
    """The bits that some combination of the vectors sets."""
    bits = 0
    for vector in vectors:
        bits |= vector
    return bits


class Span:
    """The combinations of a growing list of vectors. Where several give the same value, earlier vectors are used."""

    def __init__(self, vectors: Iterable[int] = ()) -> None:
        self._rows: dict[int, tuple[int, int]] = {}  # By leading bit: a combination, and which vectors make it.
        self._count = 0
        for vector in vectors:
            self.add(vector)

    @property
    def rank(self) -> int:
        return len(self._rows)

    def add(self, vector: int) -> bool:
        """Append a vector, and tell whether it was independent of those before."""
        rest, picks = self.reduce(vector)
        if rest:
            self._rows[rest.bit_length()] = (rest, picks | 1 << self._count)
        self._count += 1
        return bool(rest)

    def reduce(self, vector: int) -> tuple[int, int]:
        """What is left after taking out vectors of the span, and the mask of those taken."""
        picks = 0
        while row := self._rows.get(vector.bit_length()):
            vector ^= row[0]
            picks ^= row[1]
        return vector, picks

    def __contains__(self, vector: int) -> bool:
        return not self.reduce(vector)[0]

    def solve(self, vector: int) -> int:
        """The mask of vectors whose XOR is `vector`, which must lie in the span."""
        rest, picks = self.reduce(vector)
        assert not rest, f"{vector:#b} is outside the span"
        return picks

    def extend(self, candidates: Iterable[int]) -> list[int]:
        """Append those candidates that enlarge the span, and return them."""
        return [vector for vector in candidates if vector not in self and self.add(vector)]


def independent(vectors: Iterable[int]) -> list[int]:
    return Span().extend(vectors)


def redundant_mask(vectors: Iterable[int], known: Iterable[int] = ()) -> int:
    """A bit for each vector that `known` and the vectors before it already span."""
    span = Span(known)
    return sum(1 << bit for bit, vector in enumerate(vectors) if not span.add(vector))
