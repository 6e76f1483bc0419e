defaults: [mini, _self_]

path: kuleshov-group/mdlm-owt
