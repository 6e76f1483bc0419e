defaults: [mini, _self_]

path: dvruette/gidd-small-p_unif-0.2
