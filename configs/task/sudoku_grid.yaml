_target_: redraft.tasks.SudokuGrid
