_target_: redraft.tasks.Sudoku
