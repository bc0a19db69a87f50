"""Reading the binned datacards of CMS Combine.

`parser` turns the text into `Statements`, `loading` adds the histograms to give a `Datacard`, and `to_workspace` builds
Combine's likelihood from that. `reading` joins the three.
"""
