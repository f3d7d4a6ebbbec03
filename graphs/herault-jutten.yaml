name: A Herault-Jutten network
description: Two neurons with cross-connections separate a sine from a sawtooth. C converges to the crosstalk.
samples: 20000

params:
  eta: {schedule: exponential, initial: 2e-2, final: 2e-4, time_constant: 2000}

nodes:
  source: {type: Source, signal: [sine, sawtooth], frequency: [0.031, 0.0173]}
  mixer: {type: Gain, gain: [[1, 0.6], [0.4, 1]]}
  ica: {type: HeraultJutten, learning_rate: $eta}
  mse: {type: Metric, measure: mse, window: 100, start: 15000, max_delay: 0}

edges:
  - source -> mixer -> ica -> output
  - ica -> mse
  - source -> mse.reference
