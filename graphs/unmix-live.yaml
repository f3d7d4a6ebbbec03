name: Unmix a live signal
description: Independent components of an instantaneous mixture, causally and in constant memory.

params:
  sources: all  # an integer, or all: an output for every channel

nodes:
  ica: {type: ICAStage, sources: $sources, min_sensors: 2}

edges:
  - input -> ica -> output
