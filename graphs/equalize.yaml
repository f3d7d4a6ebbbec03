name: Equalise digital signals
description: Symbols from an unknown channel, with no training. The decisions are at equalizer.decisions.

params:
  constellation: null  # binary, pam4, qpsk, psk8, qam16, ...; null: binary if the input is real, else qpsk
  sources: all  # an integer, or all: an output for each sensor
  order: null  # the last lag, in input samples; null: 24 symbols
  samples_per_symbol: 1

nodes:
  conditioner: {type: Conditioner}  # removes a receiver's DC offset, and clicks
  equalizer:
    type: Equalizer
    constellation: $constellation
    sources: $sources
    order: $order
    samples_per_symbol: $samples_per_symbol

edges:
  - input -> conditioner -> equalizer -> output
