_target_: redraft.tasks.Text
path: null
limit: null
train_path: null # a planner's training prompts
train_limit: null
prompt: null # a template with {column} slots
prompt_file: null
prefill: null # the start of the reply
reward: null # module.function, which maps (text, row) to [0, 1]
seed: 0 # of generated problems
