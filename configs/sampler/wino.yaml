_target_: redraft.decoding.wino.Wino
