"""A priority queue of names, in which a name can move."""

import heapq
from math import inf


class Queue:
    def __init__(self) -> None:
        self.keys: dict[str, float] = {}
        self._heap: list[tuple[float, str]] = []  # also holds old places, which are skipped on sight

    def put(self, name: str, key: float) -> None:
        self.keys[name] = key
        heapq.heappush(self._heap, (key, name))
        if len(self._heap) > 2 * len(self.keys) + 64:
            self._heap = [(key, name) for name, key in self.keys.items()]
            heapq.heapify(self._heap)

    def discard(self, name: str) -> None:
        self.keys.pop(name, None)

    def first(self) -> float:
        """The lowest key; infinity when empty."""
        heap = self._heap
        while heap:
            key, name = heap[0]
            if self.keys.get(name) == key:
                return key
            heapq.heappop(heap)
        return inf

    def pop(self) -> str:
        self.first()
        name = heapq.heappop(self._heap)[1]
        del self.keys[name]
        return name
