defaults: [nll, _self_]

selector: confidence
