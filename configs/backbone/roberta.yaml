defaults: [mini, _self_]

path: FacebookAI/roberta-base
