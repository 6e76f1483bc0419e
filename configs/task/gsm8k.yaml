_target_: redraft.tasks.Gsm8k
