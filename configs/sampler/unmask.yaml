_target_: redraft.decoding.unmask.Unmask
steps: null # null is the backbone's default
length: null
eos_anneal: null # 1 is off, as it is for every backbone but mini
order: confidence # margin, entropy, random, left_to_right
schedule: even # progressive
block_length: null
temperature: 0.0
threshold: null # approximate: also reveal all positions at least this probable
cache: none # approximate: prefix, dual
