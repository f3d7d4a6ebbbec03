name: Unmix a recording
description: Independent components of an instantaneous mixture, such as ECG or EEG.

params:
  sources: all  # a number, auto to count them, or all: every direction that holds any signal
  exclude: []  # channels that are no sensors, such as a trigger, by name or number

nodes:
  select: {type: Select, exclude: $exclude}
  counter: {type: PCACounter, keep: $sources}
  ica: {type: ICAStage, rule: batch, min_sensors: 2}

edges:
  - input -> select -> counter -> ica -> output
