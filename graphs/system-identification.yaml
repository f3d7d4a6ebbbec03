name: System identification
description: LMS, NLMS and RLS learn an unknown FIR system from its input and its noisy output.
samples: 6000

params:
  order: 15

nodes:
  source: {type: Source, signal: gaussian}  # autoregressive slows LMS and NLMS, but not RLS
  system: {type: FIRChannel, taps: random, order: $order}
  noise: {type: NoiseAdder, variance: 1e-3}  # a floor of -30 dB
  lms: {type: AdaptiveFilter, rule: lms, order: $order, learning_rate: 0.005}
  nlms: {type: AdaptiveFilter, rule: nlms, order: $order, learning_rate: 0.5}
  rls: {type: AdaptiveFilter, rule: rls, order: $order, forgetting_factor: 0.999}
  lms_mse: {type: Metric, measure: mse, alignment: none, start: 2000}
  nlms_mse: {type: Metric, measure: mse, alignment: none, start: 2000}
  rls_mse: {type: Metric, measure: mse, alignment: none, start: 2000}

edges:
  - source -> system -> noise
  - source -> lms -> lms_mse
  - source -> nlms -> nlms_mse
  - source -> rls -> rls_mse
  - noise -> lms.desired
  - noise -> nlms.desired
  - noise -> rls.desired
  - noise -> lms_mse.reference
  - noise -> nlms_mse.reference
  - noise -> rls_mse.reference
  - rls -> output
