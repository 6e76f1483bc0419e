defaults: [nll, _self_]

selector: nll_dynamic
