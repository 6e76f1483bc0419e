_target_: redraft.decoding.correct.Careful
