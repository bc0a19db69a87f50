import numpy as np
import pytest

from analysis.config import Analysis
from analysis.steps.likelihood.search import Search
from analysis.steps.scan.leading_shapes import leading_shapes, with_shapes
from analysis.steps.scoring.batches import Batch, Channel, Scored, Varied

CHANNEL = Channel("", "")
SEARCH = Search(Analysis.model_validate({"processes": {"S": {"signal": True}, "B": {}}}), [CHANNEL])


def sample():
    """The same change of 5% matters most for the background under the signal, and least for that far from it."""
    rng, process = np.random.default_rng(0), np.arange(20_000) % 2
    score = np.where(process == 0, rng.beta(5, 1, len(process)), rng.beta(1, 2, len(process))).astype(np.float32)
    events = Scored(np.arange(len(process), dtype=np.uint64), process, 0 * process, score[:, None], 0.01 + process)
    places = {"far": (process == 1) & (score < 0.01), "signal": process == 0, "under": (process == 1) & (score > 0.6)}
    none = np.empty(0, np.intp)
    varied = {
        f"{name}:{side}": Varied(events.weight * (1 + size * place), events.take(none), none)
        for name, place in places.items()
        for side, size in (("up", 0.05), ("down", -0.05))
    }
    return {CHANNEL: [Batch(events, varied)]}


@pytest.mark.parametrize(("most", "kept"), [(12, None), (11, ["under", "signal"]), (4, ["under"]), (3, [])])
def test_those_that_move_the_signal_strength_most_are_kept(most, kept):
    assert leading_shapes(SEARCH, sample(), [0], most) == kept


def test_the_others_are_left_out_of_the_sample():
    (batch,) = with_shapes(sample(), ["under"])[CHANNEL]
    assert list(batch.varied) == ["under:up", "under:down"]
    assert batch.varied["under:up"].weight.max() == pytest.approx(1.01 * 1.05)
