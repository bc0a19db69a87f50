# Two coefficients of an effective field theory in Z(ll)H(bb), with bins that are made for them.
# To make it your own: give each dataset its `files`, and remove the `simulation` section.
name: eft_in_zh
luminosity: 1.5  # 1/fb: small, so that the simulation holds more events than the data
selection: selection.py:select

parameters:
  cW: {value: 0, range: [-2, 2]}
  cWtilde: {value: 0, range: [-2, 2]}

processes:
  ZH:
    signal: true
    polynomial:  # the weights are for all at zero, each coefficient at -1 and at 1, and both at 1
      weights: LHEReweightingWeight
      parameters: [cW, cWtilde]
      steps: [-1, 1]
  DY: {norm_uncertainty: 15%}

datasets:  # cross sections in pb
  ZH_eft: {process: ZH, cross_section: 2}  # 40 times the real one, to make up for the luminosity
  DY: {cross_section: 960}
  data: {data: true}

classifier: {folds: 2}
binning: {method: fisher, k: 25}

uncertainties:
  luminosity: {rate: 2.5%}
  signal_scale: {weight: {up: scaleWeightUp, down: scaleWeightDown}, processes: [ZH]}

scan: {k: [10, 25, 50], methods: [fisher, kmeans], splits: 2}
bias_test: {k: [25], splits: 2}

simulation:  # invents the datasets above, so long as none has `files`
  events: 1000000
  signal_strength: 1  # the pseudo-data follow the Standard Model
