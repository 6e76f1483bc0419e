_target_: redraft.decoding.ancestral.Ancestral
steps: null # null is the backbone's default
length: null
