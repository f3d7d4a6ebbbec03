name: A trained equalizer, a blind one, and the bound
description: Three linear equalizers of one order on one channel. Only the blind one never sees the symbols.
samples: 20000

params:
  constellation: qpsk
  order: 20

nodes:
  source: {type: Source, signal: $constellation}
  channel: {type: FIRChannel, taps: [0.3+0.2j, 1, -0.4j, 0.2]}
  noise: {type: NoiseAdder, snr_db: 20}
  trained: {type: AdaptiveFilter, order: $order}
  blind: {type: Equalizer, constellation: $constellation, order: $order, feedback: 0}
  bound: {type: LeastSquaresFilter, order: $order}
  trained_mse: {type: Metric, measure: mse, alignment: none, start: 10000}
  blind_mse: {type: Metric, measure: mse, start: 10000}  # at the delay and phase that it chose
  bound_mse: {type: Metric, measure: mse, start: 10000}

edges:
  - source -> channel -> noise -> trained -> output
  - source -> z^-11 -> trained.desired  # about half of the order, plus the channel's delay
  - trained -> trained_mse
  - source -> z^-11 -> trained_mse.reference
  - noise -> blind -> blind_mse
  - source -> blind_mse.reference
  - noise -> bound -> bound_mse
  - source -> bound.desired
  - source -> bound_mse.reference
