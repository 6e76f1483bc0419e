"""What each rank reads. They shard themselves, and work in any Trainer."""

from redraft.datamodules.corpus import CorpusDataModule
from redraft.datamodules.prompts import PromptsDataModule
from redraft.datamodules.rollouts import RolloutsDataModule
from redraft.datamodules.trajectories import TrajectoriesDataModule

__all__ = ["CorpusDataModule", "PromptsDataModule", "RolloutsDataModule", "TrajectoriesDataModule"]
