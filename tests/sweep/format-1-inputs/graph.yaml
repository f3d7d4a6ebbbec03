sample_rate: 8000

nodes:
  channel: {type: FIRChannel, taps: {0: [[1, 0.1], [-0.1, 1]], 2: [[0.2, 0], [0, 0.2]]}}
  scale: {type: Scale, options: {b: 1, a: null}}
  noise: {type: NoiseAdder, snr_db: 20}
  mse: {type: Metric, measure: mse, max_delay: 4}
  copy: {type: FileSink, path: copy.csv}

edges:
  - input -> channel -> scale -> noise -> output
  - noise -> z^-2 -> mse
  - input -> mse.reference
  - scale -> copy

sweep:
  variants:
    short: {scale.weights: [0.5]}
    long: {scale.weights: [0.03125, 0.03125, 0.03125, 0.03125, 0.03125, 0.03125, 0.03125, 0.03125, 0.25]}
  vary:
    input: [takes/a.sigmf-meta, [takes/left.npy, takes/right.npy]]
