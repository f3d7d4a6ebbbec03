name: Synthetic talkers in a simulated room
description: Synthetic voices, mixed in a simulated room and then separated. It needs no input.
samples: 160000
sample_rate: 16000

params:
  sources: 2
  rt60: 0.3  # the reverberation time, in seconds

nodes:
  voices: {type: Voices, talkers: $sources}
  room: {type: Room, rt60: $rt60}
  mixture: {type: NoiseAdder, snr_db: 40}
  separator: {graph: speech, sources: $sources}
  score: {type: Metric, measure: si_sdr}

edges:
  - voices -> room -> mixture -> separator -> output
  - separator -> score
  - room.talkers -> score.reference
