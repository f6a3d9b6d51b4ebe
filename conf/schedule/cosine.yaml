_target_: rewards.Cosine
start: 1.0
end: 0.0
