name: Seven separators on three kinds of source
description: A sweep. Four sources, a random instantaneous mixture, and the SI-SDR of the last quarter.
samples: 20000

nodes:
  source: {type: Source, signal: uniform, channels: 4}
  channel: {type: FIRChannel, taps: random, order: 0}
  ica: {graph: unmix}
  si_sdr: {type: Metric, measure: si_sdr, start: 15000}

edges:
  - source -> channel -> ica -> si_sdr
  - source -> si_sdr.reference

sweep:
  seeds: 20
  variants:
    unmix: {ica: {graph: unmix}}
    unmix-live: {ica: {graph: unmix-live}}
    SOBI: {ica: {type: SOBI}}
    JADE: {ica: {type: JADE}}
    FastICA: {ica: {type: FastICA}}
    EASI: {ica: {type: EASI}}
    HeraultJutten: {ica: {type: HeraultJutten}}
  vary:
    source.signal: [uniform, laplace, autoregressive]  # sub-Gaussian, super-Gaussian, coloured Gaussian
