kind: wandb
project: null # WANDB_PROJECT, or else redraft
entity: null
name: null
samples: 0 # how many of your texts to upload as a table
