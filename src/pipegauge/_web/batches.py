"""Group commit: requests that arrive during one write share the next."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

Item = TypeVar("Item")
_GATHER_SECONDS = 0.03  # a write costs much the same whatever its size, so under load make fewer


class Batches(Generic[Item]):
    def __init__(self, save: Callable[[list[Item]], object]) -> None:
        self._save = save
        self._turn = asyncio.Lock()
        self._next: tuple[list[Item], asyncio.Task[None]] | None = None

    async def save(self, items: Sequence[Item]) -> None:
        """Return once `items` are committed, or raise what the write raised."""
        if self._next is None:
            batch: list[Item] = []
            self._next = batch, asyncio.create_task(self._write(batch))
        batch, written = self._next
        batch.extend(items)
        await asyncio.shield(written)

    async def _write(self, batch: list[Item]) -> None:
        is_busy = self._turn.locked()
        async with self._turn:
            if is_busy:
                await asyncio.sleep(_GATHER_SECONDS)
            self._next = None
            await asyncio.to_thread(self._save, batch)
