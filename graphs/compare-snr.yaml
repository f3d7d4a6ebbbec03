name: Five methods against noise
description: A sweep. The error of the methods of compare-methods, from 5 to 40 dB SNR.
samples: 15000

nodes:
  source: {type: Source, signal: binary, channels: 2}
  channel:
    type: FIRChannel
    taps:
      0: [[-0.9239, 0.9924], [-0.8228, -0.9845], [0.7987, -0.3449]]
      5: [[-0.4465, 0.5576], [0.4386, -0.5137], [0.5345, -0.5119]]
      10: [[-0.0768, -0.1865], [-0.2917, -0.0029], [-0.1011, -0.0511]]
  noise: {type: NoiseAdder, snr_db: 20}
  separator: {type: FIRDecorrelator, order: 20, rule: natural, learning_rate: 5e-4}
  ica: {type: ICAStage, score: cubic, learning_rate: 5e-4}
  mse: {type: Metric, measure: mse, window: 50, start: 10000}

edges:
  - source -> channel -> noise -> separator -> ica -> mse
  - source -> mse.reference

sweep:
  seeds: 20
  variants:
    standard gradient: {separator.rule: standard}
    natural gradient: {separator.rule: natural}
    deconvolve-live: {separator: {graph: deconvolve-live}, ica.bypass: true}
    deconvolve: {separator: {graph: deconvolve}, ica.bypass: true}
    equalize: {separator: {graph: equalize, constellation: binary, sources: 2}, ica.bypass: true}
  vary:
    noise.snr_db: [5, 10, 15, 20, 25, 30, 35, 40]
