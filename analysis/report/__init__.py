"""The report: figures and one HTML page, from the stages' records. Importing this file is cheap."""

GROUPS = {
    "scores": ("performance",),
    "training": ("training",),
    "bins": ("binning", "histograms"),
    "fit": ("binning", "best_fit", "impacts", "postfit", "significance", "goodness_of_fit"),
    "comparison": ("comparison",),
    "limits": ("limit", "bias", "scan"),
}
"""Each function of `analysis.report.figures`, and the results that it takes."""
