name: Deconvolve a recording
description: Independent, white sources through an unknown channel of any phase.

params:
  sources: auto  # a count, or auto to estimate it
  order: 24  # the last lag of the inverse filter: about five times the channel's

nodes:
  declicker: {type: Declicker}
  deconvolver: {type: FIRDeconvolver, sources: $sources, order: $order}
  refiner: {type: ChannelRefiner, order: $order}
  check: {type: ColorCheck}

edges:
  - input -> declicker -> refiner -> check -> output
  - declicker -> deconvolver -> refiner.estimates
  - declicker -> check.sensors
