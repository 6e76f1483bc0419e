defaults: [mini, _self_]

path: inclusionAI/LLaDA2.0-mini
