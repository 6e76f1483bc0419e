_target_: redraft.decoding.correct.Corrector
