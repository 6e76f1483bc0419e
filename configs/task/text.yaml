_target_: redraft.tasks.Text
