"""The fit to the control regions, and what it predicts in the others."""

from tasks.bins import BinnedTask, BuildHistograms
from tasks.blinding import Blindable
from tasks.core import terminal
from tasks.core.outputs import Output
from tasks.core.step import Step


class FitRegions(BinnedTask, Blindable):
    """Fit the background to the control regions' data, or with --unblind do the whole fit, and predict all regions."""

    step = Step("analysis.steps.fits.regions:fit_regions")

    def requires(self) -> BuildHistograms:
        return BuildHistograms.req(self)

    def output(self) -> Output:
        return self.target("regions.json", "analysis.records.regions:RegionFit")

    def run(self) -> None:
        inputs = self.input()
        workspace = inputs.get("all_regions", inputs["workspace"])
        self.output().dump(self.step(workspace.load(), inputs["histograms"].load()))

    def show(self) -> None:
        fit, shown = self.output().load(), self.input()["histograms"].load().channels
        for warning in fit.warnings:
            terminal.say(f"warning: {warning}")
        if free := [(each.name, each.value, each.error) for each in fit.parameters if each.free]:
            title = f"{'Background-only fit' if fit.background_only else 'Fit'} to {', '.join(fit.fitted_to)}"
            terminal.show_table(title, ["parameter", "value", "error"], free)
        rows = []
        for name, each in fit.channels.items():
            data = shown[name].data
            is_hidden = each.kind == "signal" and not self.unblind
            total = "none" if data is None else "blind" if is_hidden else f"{sum(data):,.0f}"
            rows.append((name, each.kind, sum(each.before.total), sum(each.after.total), total))
        terminal.show_table("Yields", ["channel", "region", "background before", "after the fit", "data"], rows)
        super().show()
