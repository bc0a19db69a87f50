# A measurement of the top-pair cross section, laid out as the IRIS-HEP Analysis Grand Challenge.
# To make it your own: give each dataset its `files`, and remove the `simulation` section.
name: top_pair_cross_section
luminosity: 0.15  # 1/fb
selection: selection.py:select

processes:
  TT: {signal: true, label: top pairs}  # so mu is the cross section over 831.8 pb
  WJets: {label: W + jets}
  ST: {label: single top}

datasets:  # cross sections in pb
  TT: {cross_section: 831.8}
  TT_scale_up: {replaces: TT, cross_section: 831.8}
  TT_scale_down: {replaces: TT, cross_section: 831.8}
  TT_matrix_element: {replaces: TT, cross_section: 831.8}
  TT_shower: {replaces: TT, cross_section: 831.8}
  WJets: {cross_section: 8700}
  ST: {cross_section: 70.7}
  data: {data: true}

regions:  # top pairs fill both, so neither is a control region in which to fit the background alone
  4j1b: {variable: ht, edges: [110, 230, 290, 350, 430, 550], label: "HT [GeV]"}
  4j2b: {variable: top_mass, edges: [110, 190, 290, 550], label: "m(bjj) [GeV]"}

uncertainties:
  luminosity: {rate: 3%}
  jet_energy_scale: {shift: {Jet_pt: {up: Jet_pt * 1.03}}, group: jets}  # without `down`, `up` is mirrored
  # The sine stands for a random number: it smears by 5%, alike in every run.
  jet_energy_resolution: {shift: {Jet_pt: {up: Jet_pt * (1 + 0.07 * sin(1000 * Jet_phi))}}, group: jets}
  b_tag_1: {weight: {up: "1 + 0.0015 * jet_pt[0]", down: "max(1 - 0.0015 * jet_pt[0], 0)"}, group: b tagging}
  b_tag_2: {weight: {up: "1 + 0.0015 * jet_pt[1]", down: "max(1 - 0.0015 * jet_pt[1], 0)"}, group: b tagging}
  b_tag_3: {weight: {up: "1 + 0.0015 * jet_pt[2]", down: "max(1 - 0.0015 * jet_pt[2], 0)"}, group: b tagging}
  b_tag_4: {weight: {up: "1 + 0.0015 * jet_pt[3]", down: "max(1 - 0.0015 * jet_pt[3], 0)"}, group: b tagging}
  w_scale: {weight: {up: scaleWeightUp, down: scaleWeightDown}, processes: WJets, group: modelling}
  top_scale: {sample: {up: TT_scale_up, down: TT_scale_down}, group: modelling}
  matrix_element: {sample: TT_matrix_element, group: modelling}
  parton_shower: {sample: TT_shower, group: modelling}

classifier: none  # both regions have fixed bins, so nothing is trained

plots:
  measurement: true  # the report leads with mu instead of a limit, and stacks the signal in all figures

simulation:  # invents the datasets above, so long as none has `files`
  events: 300000
  signal_strength: 1
