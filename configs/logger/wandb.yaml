kind: wandb
project: redraft
entity: null
name: null
samples: 0 # how many of your texts to upload as a table
