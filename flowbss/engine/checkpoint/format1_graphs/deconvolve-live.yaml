name: Deconvolve a stream
description: Independent, white sources through a minimum-phase channel, which may drift or jump. Causal.

params:
  sources: all  # a number, or all for one output a sensor
  order: 20  # how many past samples predict the present one

nodes:
  conditioner: {type: Conditioner}
  decorrelator: {type: RLSDecorrelator, order: $order}
  ica: {type: ICAStage, sources: $sources}
  check: {type: EchoCheck}

edges:
  - input -> conditioner -> decorrelator -> ica -> check -> output
