name: Talkers in a room
description: A channel for each talker, from a recording with at least as many microphones.

params:
  sources: auto  # the number of talkers, auto to count them, or all: a channel for each microphone
  reference: 0  # the microphone for projection back, which sets each talker's level and timbre

nodes:
  iva: {type: IVA, sources: $sources, reference: $reference}
  dereverb: {type: Dereverberator, denoise: true}
  wiener: {type: WienerFilter}

edges:
  - input -> iva -> dereverb -> wiener -> output
  - input -> dereverb.microphones
