name: joint
agent: {_target_: apex.methods.joint.Joint}
