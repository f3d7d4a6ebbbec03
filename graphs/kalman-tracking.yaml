name: Kalman tracking
description: A filter and a smoother estimate both states of a noise-driven oscillator from one noisy sensor.
samples: 50000

params:
  A: [[0.95, 0.2], [-0.2, 0.95]]
  B: [[0], [1]]
  C: [[1, 0]]
  Q: 0.1
  R: 1

nodes:
  force: {type: Source, signal: gaussian, variance: $Q}
  plant: {type: StateSpaceChannel, A: $A, B: $B, C: [[1, 0], [0, 1]]}  # outputs the true state
  sensor: {type: Gain, gain: $C}
  noise: {type: NoiseAdder, variance: $R}
  filter: {type: KalmanFilter, A: $A, B: $B, C: $C, process_noise: $Q, measurement_noise: $R}
  smoother:
    {type: KalmanFilter, A: $A, B: $B, C: $C, process_noise: $Q, measurement_noise: $R, smoothing_lag: 20}
  filter_mse: {type: Metric, measure: mse, alignment: none, start: 100, window: 500}
  smoother_mse: {type: Metric, measure: mse, alignment: none, start: 100, window: 500}

edges:
  - force -> plant -> sensor -> noise -> filter -> output
  - filter -> filter_mse
  - noise -> smoother -> smoother_mse
  - plant -> filter_mse.reference
  - plant -> smoother_mse.reference
