_target_: redraft.tasks.Math
