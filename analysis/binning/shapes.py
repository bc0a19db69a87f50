"""Shape uncertainties as smooth functions of the scores, with the noise of the varied samples taken out."""

import numpy as np
from numpy.typing import NDArray

from analysis.binning.densities import Densities
from analysis.binning.rules import blocks, log_scores
from analysis.binning.sample import Sample, require_probabilities


def shape_slopes(model: Densities, nominal: Sample, variations: list[tuple[Sample, Sample]]) -> NDArray[np.float64]:
    """Shape (variations, processes, scores + 1): each density's change at one sigma, linear in the log scores.

    The slopes reproduce the change of the process's moments of the log scores. What moves the same way in the up and
    the down sample is taken as a measure of the noise, and the slopes shrink by its share (James-Stein).
    """
    n_processes = len(model.processes)
    slopes = np.zeros((len(variations), n_processes, len(model.logs)))
    if not variations:
        return slopes
    focused = model.values * model.point_focus
    gram = np.array([(model.logs * row) @ model.logs.T for row in focused[:n_processes]])
    inverse = np.linalg.pinv(gram, rcond=1e-7, hermitian=True)
    # The noise if the up and the down sample were independent, as the size of a change that it fakes.
    noise = np.array([(model.logs * row) @ model.logs.T for row in focused[n_processes:] * model.point_focus])
    independent_noise = np.einsum("pij,pji->p", inverse, noise) / 2

    def size(change: NDArray) -> NDArray:
        return np.einsum("pi,pij,pj->p", change, inverse, change)

    centre = _moments(model, nominal)
    has_yield = (centre[:, -1] > 0) & (model.net_share > 0)
    for index, pair in enumerate(variations):
        up, down = (_moments(model, sample) - centre for sample in pair)
        odd, even = (up - down) / 2, (up + down) / 2
        rate = np.divide(odd[:, -1], centre[:, -1], out=np.zeros(n_processes), where=has_yield)
        odd -= rate[:, None] * centre
        even -= np.divide(even[:, -1], centre[:, -1], out=np.zeros(n_processes), where=has_yield)[:, None] * centre
        kept = 1 - np.minimum(NOISE_MARGIN * np.minimum(size(even), independent_noise) / (size(odd) + 1e-300), 1)
        slopes[index] = np.einsum("p,pij,pj->pi", kept * has_yield, inverse, odd)
        slopes[index, :, -1] += rate * model.net_share
    return slopes

NOISE_MARGIN=2

def _moments(model: Densities, sample: Sample) -> NDArray[np.float64]:
    require_probabilities(sample.scores)
    moments = np.zeros((len(model.processes), len(model.logs)))
    for rows in blocks(len(sample.scores), len(model.logs)):
        scores = sample.scores[rows]
        weight = (sample.process[rows] == model.processes[:, None]) * (sample.weight[rows] * model.focus(scores))
        moments += weight @ log_scores(scores, model.floor).T
    return moments
