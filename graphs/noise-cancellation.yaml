name: Adaptive noise cancellation
description: A filter predicts the interference at the sensor from a reference. Its error is the clean signal.
samples: 20000

nodes:
  source: {type: Source, signal: sawtooth, frequency: 0.004}
  interference: {type: Source, signal: autoregressive, poles: 0.5, variance: 4}
  path: {type: FIRChannel, taps: [0.8, -0.5, 0.3, 0.6, -0.2, 0.1]}
  sensor: {type: Sum}
  canceller: {type: AdaptiveFilter, rule: rls, order: 7, forgetting_factor: 0.9999}
  before: {type: Metric, measure: mse, alignment: none, start: 10000}
  after: {type: Metric, measure: mse, alignment: none, start: 10000}

edges:
  - source -> sensor -> canceller.desired
  - interference -> path -> sensor
  - interference -> canceller
  - canceller.error -> output
  - sensor -> before
  - canceller.error -> after
  - source -> before.reference
  - source -> after.reference
