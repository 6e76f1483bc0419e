defaults: [mini, _self_]

path: dvruette/gidd-base-p_unif-0.2
