"""Scores in words, the same in the report and in `citytide compare`."""

from typing import Any

_ROLES = ("method", "baseline", "control")
CLUSTER_SCORES = ("nmi", "q", "silhouette", "calinski_harabasz")  # those where more is better
_COLUMNS = {
    "accuracy": ("accuracy", ".3f"),
    "auc": ("AUC", ".3f"),
    "calibration_error": ("calibration error", ".3f"),
    "clusters": ("clusters", ".0f"),
    "calinski_harabasz": ("Calinski-Harabasz", ",.1f"),
    "nmi": ("NMI", ".3f"),
    "ari": ("ARI", ".3f"),
    "sse": ("SSE", ",.4g"),
    "zones": ("zones", ",.0f"),
    "converged": ("converged", ".0f"),
    "coverage": ("coverage", ".0%"),
    "regions": ("regions", ",.0f"),
}


def ranked(runs: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The method, then its baselines from best to worst, then the controls."""
    return sorted(runs, key=lambda run: (_ROLES.index(run["role"]), -run["metrics"].get("macro_f1", 0), run["name"]))


def score_cells(metrics: dict[str, float]) -> dict[str, str]:
    """Text by column heading. A name with a slash is a training curve, not a score."""
    cells = {}
    if "macro_f1" in metrics:
        cells["macro-F1"] = f"{metrics['macro_f1']:.3f}"
        cells["95% interval"] = f"{metrics['macro_f1_low']:.3f}-{metrics['macro_f1_high']:.3f}"
    for name in sorted(metrics):
        if "/" not in name and not name.startswith("macro_f1"):
            title, style = _COLUMNS.get(name, (name, ".3f"))
            cells[title] = format(metrics[name], style)
    return cells


def heading(metric: str) -> str:
    return _COLUMNS.get(metric, (metric,))[0]


def verdict(runs: list[dict[str, Any]]) -> str:
    """Whether the method, which comes first, beats the best of the others."""
    own, *others = [run for run in runs if "macro_f1" in run["metrics"]] or [{}]
    if not others:
        return _clustering_verdict(runs)
    best = max(others, key=lambda run: run["metrics"]["macro_f1"])
    ours, theirs = own["metrics"], best["metrics"]["macro_f1"]
    gap = round(ours["macro_f1"] - theirs, 3)
    best_other = f"the {best['role']} {best['name']}"
    if not gap:
        return f"{own['name']} ties with {best_other}."
    within = ", which lies within its interval" if ours["macro_f1_low"] <= theirs <= ours["macro_f1_high"] else ""
    return f"{own['name']} is {abs(gap):.3f} {'ahead of' if gap > 0 else 'behind'} {best_other} in macro-F1{within}."


def _clustering_verdict(runs: list[dict[str, Any]]) -> str:
    """Which run leads on each score where more is better."""
    leaders = []
    for name in CLUSTER_SCORES:
        if len(scored := [run for run in runs if name in run["metrics"]]) > 1:
            best = max(scored, key=lambda run: run["metrics"][name])
            leaders.append(f"{best['name']} on {heading(name)}")
    return f"Best: {', '.join(leaders)}." if leaders else ""
