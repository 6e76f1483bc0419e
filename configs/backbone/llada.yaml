defaults: [mini, _self_]

path: GSAI-ML/LLaDA-8B-Instruct
