name: Tracking a changing mixture
description: EASI adapts its step size as the mixture jumps at sample 20,000. Set change_over for a drift.
samples: 40000

params:
  change_over: 0  # the duration of the change, in samples

nodes:
  source: {type: Source, signal: [uniform, laplace], variance: 1}
  channel:
    type: FIRChannel
    taps: [[1, 0.6], [0.4, 1]]
    new_taps: [[1, -0.5], [-0.7, 1]]
    change_at: 20000
    change_over: $change_over
  ica: {type: EASI}
  amari: {type: Metric, measure: amari, window: 200}

edges:
  - source -> channel -> ica -> output
  - ica -> amari
  - source -> amari.reference
