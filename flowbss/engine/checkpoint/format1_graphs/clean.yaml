name: Clean a recording
description: Removes chosen independent components, such as blinks, and gives back the sensors in their own units.

params:
  drop: []  # the components to remove, numbered from 0 as in unmix and its report
  sources: all  # as in unmix
  exclude: []  # as in unmix; these channels pass unchanged

nodes:
  select: {type: Select, exclude: $exclude}
  counter: {type: PCACounter, keep: $sources}
  ica: {type: ICAStage, rule: batch, min_sensors: 2}
  remover: {type: ComponentRemover, drop: $drop}

edges:
  - input -> remover -> output
  - input -> select -> counter -> ica -> remover.components
