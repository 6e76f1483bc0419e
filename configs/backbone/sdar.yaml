defaults: [mini, _self_]

path: JetLM/SDAR-1.7B-Chat
