_target_: redraft.decoding.adaptive.Adaptive
