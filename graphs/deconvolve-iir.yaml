name: Deconvolve with a state-space inverse
description: Independent, white sources through an unknown channel. The inverse is compact, and its poles are learned.

params:
  sources: auto  # a count, or auto to estimate it
  order: 10  # lags: the inverse has order x sources states

nodes:
  declicker: {type: Declicker}
  demixer: {type: StateSpaceDemixer, rule: batch, sources: $sources, order: $order}
  check: {type: ColorCheck}

edges:
  - input -> declicker -> demixer -> check -> output
  - declicker -> check.sensors
