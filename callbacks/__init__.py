"""What a Trainer writes: records, checkpoints, weights and progress."""

from redraft.callbacks.export import ExportBest
from redraft.callbacks.writer import RecordWriter

__all__ = ["ExportBest", "RecordWriter"]
