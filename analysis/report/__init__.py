"""The report: figures, tables and one HTML page, from the steps' records. Importing this file is cheap."""

GROUPS = {
    "control": ("distributions",),
    "control_after_fit": ("distributions",),
    "regions": ("totals", "binning", "histograms"),
    "scores": ("performance",),
    "highest_scores": ("performance", "distributions?"),
    "training": ("training",),
    "checks": ("checks",),
    "fit": ("best_fit", "impacts", "significance", "goodness_of_fit", "parameters", "breakdown", "injection"),
    "templates": ("templates",),
    "comparison": ("comparison",),
    "hypotheses": ("hypotheses",),
    "strengths": ("strengths",),
    "limits": ("limit", "histograms", "bias?", "scan?"),
}
"""Each function of `analysis.report.figures`, and the results that it takes; it can do without one that ends in ?."""


def groups_for(results: set[str]) -> dict[str, list[str]]:
    """The groups of figures that some results allow, each with those that it takes.

    Args:
        results: Their names.
    """
    return {
        group: [name for each in needs if (name := each.removesuffix("?")) in results]
        for group, needs in GROUPS.items()
        if all(each in results or each.endswith("?") for each in needs)
    }
