"""Clustering 20,000 simulated sites, beside scikit-learn's Dirichlet-process Gaussian mixture run to convergence.

Both start from 24 clusters of the same scaled curves and may use every core. DPMM's time includes fitting the
multiplier, the sweep, four chains and the convergence check; the mixture gets one start.

Usage: python benchmarks/dpmm_speed.py [--sites N] [--covariance diag full]
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
from sklearn.metrics import adjusted_rand_score

from citytide.conf.methods.dpmm import Dpmm
from citytide.training.dpmm.baselines import gaussian_mixture
from citytide.training.dpmm.curves import Curves
from citytide.training.dpmm.model import fit
from citytide.training.dpmm.sampler import convergence

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from dpmm_city import observe, plant

SEED, DAYS = 201, 5


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sites", type=int, default=20_000)
    parser.add_argument("--covariance", nargs="*", default=["diag"], help="full, its own default, is slower")
    arguments, settings = parser.parse_args(), Dpmm()
    kind, rates = plant(arguments.sites, SEED)
    sums = observe(rates, DAYS, SEED).sum(axis=2)
    used = sums.any(axis=(0, 2))
    kind, curves = kind[used], Curves(*sums[:, used], np.arange(24), np.full(24, DAYS))
    fit(curves.of(np.arange(50)), settings, 0)  # the kernel is compiled once per installation

    started = time.perf_counter()
    found = fit(curves, settings, 0)
    checks = {name: round(value, 2) for name, value in convergence(found.chains).items()}
    own = time.perf_counter() - started
    scores = [adjusted_rand_score(kind, cluster) for cluster in (found.label, found.cluster)]
    print(f"dpmm: {own:.1f} s, {len(found.names)} clusters, ARI {scores[0]:.2f} ({scores[1]:.2f} by cluster), {checks}")

    for covariance in arguments.covariance:
        model = gaussian_mixture(settings.start_clusters, 0).set_params(covariance_type=covariance)
        started = time.perf_counter()
        cluster = model.fit_predict(curves.scaled)
        seconds = time.perf_counter() - started
        print(
            f"scikit-learn, {covariance}: {seconds:.1f} s ({seconds / own:.1f} times as long), {model.n_iter_} "
            f"iterations, converged {model.converged_}, {len(set(cluster))} clusters, "
            f"ARI {adjusted_rand_score(kind, cluster):.2f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
