name: pro_step
agent: {_target_: apex.methods.pro_step.ProStep}
