_target_: redraft.tasks.Arithmetic
