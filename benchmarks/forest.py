"""CPU time to grow an isolation forest and score a pipeline's day, beside scikit-learn's.

python benchmarks/forest.py
"""

import time

import numpy as np
from sklearn.ensemble import IsolationForest

from pipegauge._detect.classic.isolation import isolation_scores

RUNS, TREES = 180, 100


def ours(training, today):
    isolation_scores(training, today, TREES, 0)


def scikit_learn(training, today):
    IsolationForest(n_estimators=TREES, random_state=0).fit(training).score_samples([*training, *today])


def milliseconds(forest, pipelines, features):
    fleet = np.random.default_rng(0).standard_t(4, (pipelines, RUNS + 1, features))
    forest(fleet[0, :-1], fleet[0, -1:])  # compiles, or loads what was compiled
    began = time.process_time()
    for runs in fleet:
        forest(runs[:-1], runs[-1:])
    return 1000 * (time.process_time() - began) / pipelines


if __name__ == "__main__":
    for features in (3, 12):
        print(
            f"{RUNS} runs × {features} features: {milliseconds(ours, 1_000, features):.2f} ms; "
            f"scikit-learn {milliseconds(scikit_learn, 10, features):.0f} ms"
        )
