defaults: [mini, _self_]

path: Dream-org/Dream-v0-Instruct-7B
