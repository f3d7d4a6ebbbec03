name: A 2 x 2 radio link
description: Shaped pulses through multipath, with a carrier offset and phase noise, then a blind receiver.
samples: 30000
sample_rate: 1e6  # symbols a second

params:
  constellation: qam16
  samples_per_symbol: 2

nodes:
  source: {type: Source, signal: $constellation, channels: 2}
  pulse: {type: PulseShaper, samples_per_symbol: $samples_per_symbol, rolloff: 0.25}
  channel: {type: FIRChannel, taps: random, order: 5, decay_db: 3, complex: true}
  carrier: {type: CarrierOffset, frequency: 0.001, linewidth: 1e-6}
  noise: {type: NoiseAdder, snr_db: 25}
  receiver: {graph: equalize, constellation: $constellation, samples_per_symbol: $samples_per_symbol}
  mse: {type: Metric, measure: mse, start: 20000}
  ser: {type: Metric, measure: ser, start: 20000}

edges:
  - source -> pulse -> channel -> carrier -> noise -> receiver -> output
  - receiver -> mse
  - receiver -> ser
  - source -> mse.reference
  - source -> ser.reference
