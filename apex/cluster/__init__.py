"""Everything that uses Ray.

`ray_runtime` starts or joins it. A run states a `ResourceRequest`, and `placement` reserves the devices, on which
`ray_train` runs trainers and `engines` runs samplers. `recovery` begins a stage again after a worker is lost.
"""
