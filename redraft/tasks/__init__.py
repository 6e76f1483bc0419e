"""Examples and their rewards."""

from redraft.tasks.arithmetic import Arithmetic
from redraft.tasks.base import Task
from redraft.tasks.competition_math import Math
from redraft.tasks.countdown import Countdown
from redraft.tasks.example import Example
from redraft.tasks.gsm8k import Gsm8k
from redraft.tasks.sudoku import Sudoku
from redraft.tasks.sudoku_grid import SudokuGrid
from redraft.tasks.text import Text

__all__ = [
    "Arithmetic",
    "Countdown",
    "Example",
    "Gsm8k",
    "Math",
    "Sudoku",
    "SudokuGrid",
    "Task",
    "Text",
]
