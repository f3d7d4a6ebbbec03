samples: 200

nodes:
  source: {type: Source, signal: binary, channels: 2}
  channel: {type: FIRChannel, taps: {0: [[1, 0.1], [-0.1, 1]]}}
  noise: {type: NoiseAdder, snr_db: 20}
  mse: {type: Metric, measure: mse, max_delay: 4}

edges:
  - source -> channel -> noise -> mse
  - source -> mse.reference

sweep:
  seeds: 2
  vary:
    noise.snr_db: [10, 20]
