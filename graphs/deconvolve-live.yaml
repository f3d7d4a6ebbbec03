name: Deconvolve a stream
description: Independent, white sources through a channel of any phase, which may drift or jump. Causal, with a decision delay.

params:
  sources: all  # a count, or all for one output for each sensor
  order: 20  # the filters' last lag: about five times the channel's

nodes:
  conditioner: {type: Conditioner}
  decorrelator: {type: RLSDecorrelator, order: $order}
  ica: {type: ICAStage, sources: $sources}
  deconvolver: {type: OnlineDeconvolver, order: $order}
  check: {type: ColorCheck}

edges:
  - input -> conditioner -> deconvolver -> check -> output
  - conditioner -> decorrelator -> ica -> deconvolver.estimates  # sooner, but only for minimum phase
  - conditioner -> check.sensors
