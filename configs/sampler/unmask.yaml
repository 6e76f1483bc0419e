_target_: redraft.decoding.unmask.Unmask
