# The cross section of VH(bb) in four bins of the true pT of the W or Z boson.
# To make it your own: give each dataset its `files`, and remove the `simulation` section.
name: vh_bb_cross_sections
luminosity: 0.15  # 1/fb: small, so that the simulation holds a few times as many events as the data
selection: vh_bb

processes:
  VH:
    signal: true
    differential: {variable: GenV_pt, edges: [0, 75, 150, 250, .inf], label: "pT(V) [GeV]"}
  TT: {floating: true}
  WJets: {norm_uncertainty: 15%}
  DY: {norm_uncertainty: 15%}
  ST: {norm_uncertainty: 15%}

datasets:  # cross sections in pb; those of the signal are 200 times the true ones, so that these few data measure them
  WH_unskimmed: {process: VH, cross_section: 52.1}
  ZH_unskimmed: {process: VH, cross_section: 10.4}
  TT: {cross_section: 831.8}
  WJets: {cross_section: 8700}
  DY: {cross_section: 960}
  ST: {cross_section: 70.7}
  data: {data: true}

binning: {method: fisher, k: 40}

uncertainties:
  luminosity: {rate: 2.5%}
  top_scale: {weight: {up: scaleWeightUp, down: scaleWeightDown}, processes: [TT, ST]}

plots: {measurement: true}
scan: {k: [20, 40]}
bias_test: {k: [40]}

simulation:  # invents the datasets above, so long as none has `files`
  events: 300000
  signal_strength: 1  # the pseudo-data hold the predicted signal
