defaults: [text, _self_]

_target_: redraft.tasks.Gsm8k
