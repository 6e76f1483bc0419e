_target_: redraft.decoding.ancestral.Ancestral
