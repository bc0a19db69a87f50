# A scan over the mass of a scalar that is made with a W boson and decays to b quarks, on simulated events.
# To make it your own: give each dataset its `files`, and remove the `simulation` section.
name: mass_scan
luminosity: 0.15  # 1/fb: small, so that the simulation holds a few times as many events as the data
selection: vh_bb
binning: {method: fisher, k: 25}  # for each mass

processes:  # one signal process serves all masses
  WX: {signal: true}
  TT: {norm_uncertainty: 0.10}
  DY: {norm_uncertainty: 0.15}
  VV: {norm_uncertainty: 0.15}
  QCD: {norm_uncertainty: 0.50}
  WJets: {norm_uncertainty: 0.15}
  ST: {norm_uncertainty: 0.15}
  ttH: {norm_uncertainty: 0.20}

hypotheses:
  parameter: mass
  unit: GeV
  shown: 200  # in the report's other figures, and wherever --hypothesis is not given
  points:  # the signal datasets of each mass
    60: WH60
    80: WH80
    100: WH100
    125: WH125
    150: WH150
    200: WH200
    250: WH250
    300: WH300
    400: WH400
    500: WH500

datasets:  # cross sections in pb; the signal's are invented, and make the theory line
  WH60: {process: WX, cross_section: 12}
  WH80: {process: WX, cross_section: 9}
  WH100: {process: WX, cross_section: 7}
  WH125: {process: WX, cross_section: 5}
  WH150: {process: WX, cross_section: 3.6}
  WH200: {process: WX, cross_section: 2}
  WH250: {process: WX, cross_section: 1.1}
  WH300: {process: WX, cross_section: 0.6}
  WH400: {process: WX, cross_section: 0.2}
  WH500: {process: WX, cross_section: 0.07}
  TT: {cross_section: 831.8}
  DY: {cross_section: 960}
  VV: {cross_section: 140}
  QCD: {cross_section: 180}
  WJets: {cross_section: 8700}
  ST: {cross_section: 70.7}
  ttH: {cross_section: 0.507}
  data: {data: true}  # hidden from the fit until --unblind

uncertainties:
  luminosity: {rate: 0.025}

simulation:  # invents the datasets above; WH300 is WH with a scalar of 300 GeV in place of the Higgs boson
  events: 210000  # each mass has 5% of this number, and the backgrounds together 82%
  signal_strength: 0  # the pseudo-data hold this many times the signal of the mass that is shown
