"""How does the training time grow with the number of events, at equal accuracy? SVM-HINT's first case study.

python -m benchmarks.svm_scaling      (about a minute)
"""

import time

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.svm import SVC

from analysis.classifiers import SVMSearch
from analysis.classifiers.kernel import Machine, approximate_machines, choose_landmarks
from analysis.classifiers.scaling import fit_scaling, scale
from analysis.classifiers.weights import balanced
from benchmarks.svm_search import toy
from benchmarks.timing import print_table

SIZES = (2_500, 5_000, 10_000, 20_000, 40_000, 400_000)
MAX_SVC_EVENTS = 40_000


def main():
    rng = np.random.default_rng(0)
    best = SVMSearch().fit(*toy(20_000, rng)).best_
    test_features, test_is_signal, _ = toy(50_000, rng)
    print(f"C = {best.C:.3g} and gamma = {best.gamma:.3g}, from a search on 20,000 events\n")

    def ours(inputs, is_signal, weight):
        landmarks = choose_landmarks(inputs, weight, SVMSearch.landmarks, rng)
        return approximate_machines(inputs, is_signal, weight, best.gamma, [best.C], landmarks)[0].margin

    def svc(inputs, is_signal, weight):
        fit = SVC(C=best.C, gamma=best.gamma, cache_size=2000).fit(inputs, is_signal, weight)
        return Machine(fit.support_vectors_, best.gamma, fit.dual_coef_[0], fit.intercept_[0]).margin

    def bdt(inputs, is_signal, weight):
        # Unweighted, which leaves the order of the scores alone and spares it scikit-learn's slow weighted binning.
        booster = HistGradientBoostingClassifier(max_depth=3, early_stopping=True, random_state=0)
        return booster.fit(inputs, is_signal).decision_function

    def row(n_events):
        features, is_signal, weight = toy(n_events, rng)
        scaling = fit_scaling(features)
        sample = scale(scaling, features), is_signal, balanced(is_signal, weight)
        cells = [f"{n_events:,}"]
        for fit in ours, svc, bdt:
            if fit is svc and n_events > MAX_SVC_EVENTS:
                cells += ["not run", ""]
                continue
            start = time.process_time()
            response = fit(*sample)
            seconds = time.process_time() - start
            cells += [f"{seconds:.3f}", f"{roc_auc_score(test_is_signal, response(scale(scaling, test_features))):.4f}"]
        return cells

    print_table(["events", "our SVM, s", "AUC", "SVC, s", "AUC", "BDT, s", "AUC"], map(row, SIZES))


if __name__ == "__main__":
    main()
