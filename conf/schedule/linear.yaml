_target_: rewards.Linear
start: 1.0
end: 0.0
