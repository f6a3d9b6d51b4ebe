name: deft
sieve: decider
agent:  # the least probability for yes
  _target_: apex.methods.deft.DeFt
  suffices: 0.7
  enough: 0.5
  same: 0.8
  reader_declines: true  # false: a passage that was judged relevant must be answered from
