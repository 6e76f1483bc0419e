# It knows one task.
defaults:
  - mini
  - _self_
  - override /task: sudoku_grid

path: bundled:mini_sudoku
