name: Talkers in a room
description: A channel for each talker, from a recording with at least as many microphones.

params:
  sources: all  # the number of talkers, or all: one for each microphone
  reference: 0  # each talker sounds as they do at this microphone

nodes:
  iva: {type: IVA, sources: $sources, reference: $reference}
  dereverb: {type: Dereverberator}
  wiener: {type: WienerFilter}

edges:
  - input -> iva -> dereverb -> wiener -> output
  - input -> dereverb.microphones
