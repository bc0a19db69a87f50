# A search for VH(bb) with top and W control regions.
# To make it your own: give each dataset its `files`, and remove the `simulation` section.
name: vh_bb_with_control_regions
luminosity: 0.15  # 1/fb: small, so that the simulation holds a few times as many events as the data
selection: selection.py:select

processes:
  VH: {signal: true}
  TT: {floating: true}  # measured in the region `top`
  WJets: {floating: true}  # and in `w`
  DY: {norm_uncertainty: 15%}
  VV: {norm_uncertainty: 15%}
  QCD: {norm_uncertainty: 50%}
  ST: {norm_uncertainty: 15%}

datasets:  # cross sections in pb
  WH: {process: VH, cross_section: 0.2605}
  ZH: {process: VH, cross_section: 0.052}
  TT: {cross_section: 831.8}
  WJets: {cross_section: 8700}
  DY: {cross_section: 960}
  VV: {cross_section: 140}
  QCD: {cross_section: 180}
  ST: {cross_section: 70.7}
  data: {data: true}

binning: {method: fisher, k: 25}

regions:  # one_lepton is not listed, so it is a signal region with the bins above
  two_leptons: {k: 5}
  top: {control: true, variable: ht, edges: [100, 250, 300, 400, 600], overflow: true, label: "HT [GeV]"}
  w: {control: true, variable: v_mass, edges: [0, 25, 50, 75, 100, 150], overflow: true, label: "mT(W) [GeV]"}
  three_jets: {validation: true, variable: bb_mass, edges: [0, 60, 100, 150, 250, 500], label: "m(bb) [GeV]"}

uncertainties:
  luminosity: {rate: 2.5%}
  top_scale: {weight: {up: scaleWeightUp, down: scaleWeightDown}, processes: [TT, ST]}
  jet_energy: {shift: {Jet_pt: {up: Jet_pt * 1.02, down: Jet_pt * 0.98}}}

fit:
  expected_from: control_fit  # expected results start from the background that the control regions measure

simulation:  # invents the datasets above, so long as none has `files`
  events: 400000
  normalisations: {TT: 0.9, WJets: 1.3}  # of the pseudo-data, for the control regions to find
