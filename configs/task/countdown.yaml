_target_: redraft.tasks.Countdown
