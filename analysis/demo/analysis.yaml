# A search for VH(bb) on simulated events. To make it your own: give each dataset its `files`, and remove the
# `simulation` section. Paths are relative to this file, and all that is left out has a default.
name: vh_bb_demo
luminosity: 0.15  # 1/fb: small, so that the simulation holds a few times as many events as the data
selection: vh_bb  # a built-in selection, or my_file.py:my_function

processes:  # the classes of the network and the samples of the fit
  VH: {signal: true}
  TT: {norm_uncertainty: 0.10}
  DY: {norm_uncertainty: 0.15}
  VV: {norm_uncertainty: 0.15}
  QCD: {norm_uncertainty: 0.50}
  WJets: {norm_uncertainty: 0.15}
  ST: {norm_uncertainty: 0.15}
  ttH: {norm_uncertainty: 0.20}

datasets:  # cross sections in pb; with NanoAOD of your own, add for example `files: samples/WH_*.root`
  WH: {process: VH, cross_section: 0.2605}
  ZH: {process: VH, cross_section: 0.052}
  TT: {process: TT, cross_section: 831.8}
  DY: {process: DY, cross_section: 960}
  VV: {process: VV, cross_section: 140}
  QCD: {process: QCD, cross_section: 180}
  WJets: {process: WJets, cross_section: 8700}
  ST: {process: ST, cross_section: 70.7}
  ttH: {process: ttH, cross_section: 0.507}
  data: {data: true}  # hidden from the fit until --unblind

uncertainties:  # beyond each process's normalisation and the MC statistics; one nuisance parameter each
  luminosity: {rate: 0.025}
  # A shape from other event weights; the simulated files have these two branches:
  # scale: {weight: {up: scaleWeightUp, down: scaleWeightDown}, processes: [TT, ST]}

scan: {k: [10, 25, 50, 100, 250, 500]}  # with this section, the report compares other binnings too

simulation:  # invents the datasets above, so long as none has `files`
  events: 210000  # in all the simulated files together; about 70% pass the selection
  seed: 0
  signal_strength: 0  # the pseudo-data hold this many times the signal
