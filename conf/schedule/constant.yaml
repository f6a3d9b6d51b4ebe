_target_: rewards.Constant
