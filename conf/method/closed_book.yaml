name: closed_book
agent: {_target_: apex.agents.SingleShot, passages: 0}
