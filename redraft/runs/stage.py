"""The one resumable stage: find what is unfinished, do it on every rank, and store it."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, cast

from lightning import LightningModule
from torch.utils.data import Dataset, Subset

from redraft.callbacks.writer import RecordWriter
from redraft.datamodules.prompts import PromptsDataModule
from redraft.runs.ranks import Ranks


class Store(Protocol):
    """Where a stage's results go. Every rank appends to it, and a crash tears no batch."""

    def keys(self) -> Collection[str]: ...

    def append(self, results: Sequence[Any], /) -> None: ...

    def merge(self, keys: Iterable[str], /) -> None: ...


@dataclass(frozen=True)
class Stage:
    """Work on ``items``, whose results ``store`` holds under ``keys``.

    Attributes:
        sizes: of the items. The largest go first, so that similar ones share a batch, and one
            that is too long fails at once.
        keys: each item's key, or all of its keys.
        stored: the keys of all results in their final order, where an item has several.
        resuming: what to say where some items are done, with slots for ``done`` and ``total``.
    """

    name: str
    store: Store
    keys: Sequence[Any]
    items: Sequence[Any]
    sizes: Sequence[Any]
    batch_size: int
    stored: Iterable[str] | None = None
    resuming: str = ""

    def run(self, ranks: Ranks, module: Callable[[], LightningModule]) -> bool:
        """Do what is missing, and tell whether anything was. Only then is ``module`` made."""
        unfinished = ranks.on_first(self._unfinished)
        if self.resuming and (done := len(self.keys) - len(unfinished)):
            ranks.say(self.resuming.format(done=f"{done:,}", total=f"{len(self.keys):,}"))
        if unfinished:
            items = cast(Sequence[Any], Subset(cast(Dataset[Any], self.items), unfinished))
            data = PromptsDataModule(items, self.batch_size)
            trainer = ranks.trainer(self.name, [RecordWriter(self.store)])
            trainer.predict(module(), datamodule=data, return_predictions=False)
        ranks.on_first(lambda: self.store.merge(self.stored or self.keys))
        return bool(unfinished)

    def _unfinished(self) -> list[int]:
        done = self.store.keys()
        wanted = ([keys] if isinstance(keys, str) else keys for keys in self.keys)
        missing = (i for i, keys in enumerate(wanted) if any(key not in done for key in keys))
        return sorted(missing, key=self.sizes.__getitem__, reverse=True)
