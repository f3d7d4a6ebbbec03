name: Talkers in a room, live
description: A channel for each talker in real time, with a latency of at most 256 ms.

params:
  sources: all  # the number of talkers, or all: one for each microphone
  reference: 0  # the microphone for projection back, which sets each talker's level and timbre

nodes:
  iva: {type: OnlineIVA, sources: $sources, reference: $reference, window: 0.224}
  wiener: {type: WienerFilter, window: 0.032, leak: 0.1}

edges:
  - input -> iva -> wiener -> output
