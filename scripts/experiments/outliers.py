"""Experiment 5 (Garg & Jain 2006): k-means, PAM and h-k-means on many features with outliers."""

from experiments.commands import Line, compare, dkm, table, verdict

ROWS, FEATURES, K = 2000, 100, 5
SHARES = (0, 0.01, 0.04)
METHODS = {"lloyd": "k-means", "pam": "PAM", "h-kmeans": "h-k-means"}
FORMS = {"published": ("--as-published", "--init", "random"), "default": ()}
MARGIN = 0.02  # in the adjusted Rand index


def run() -> dict[str, object]:
    found: dict[str, dict[str, list[Line]]] = {form: {} for form in FORMS}
    for share in SHARES:
        dkm(
            "generate",
            "--rows",
            ROWS,
            "-d",
            FEATURES,
            "-k",
            K,
            "--outliers",
            share,
            "-o",
            "rows.h5",
            "--replace",
        )
        options = (
            "-k",
            K,
            "--class-column",
            "class",
            "--normalize",
            "none",
            "--algorithm",
            ",".join(METHODS),
        )
        for form, words in FORMS.items():
            found[form][f"{share:.0%}"] = compare("rows.h5", *options, *words)
    lines = [
        [form, share, *(f"{line['adjusted_rand']:.3f} ({1000 * line['seconds']:.0f})" for line in of)]
        for form, shares in found.items()
        for share, of in shares.items()
    ]
    return {
        "data": f"{ROWS:,} rows of {FEATURES} features in {K} clusters",
        "table": table(["form", "outliers", *METHODS.values()], lines),
        "margin": MARGIN,
        **{form: _verdicts({f"{share} outliers": of for share, of in found[form].items()}) for form in FORMS},
    }


def _verdicts(found: dict[str, list[Line]]) -> dict[str, str]:
    spoilt = dict(list(found.items())[1:])
    gains = {
        name: {share: of[place]["adjusted_rand"] - of[0]["adjusted_rand"] for share, of in spoilt.items()}
        for place, name in ((1, "pam_resists"), (2, "resists"))
    }
    return {
        **{name: verdict({share: gain > MARGIN for share, gain in of.items()}) for name, of in gains.items()},
        "faster": verdict({share: of[2]["seconds"] < of[1]["seconds"] for share, of in found.items()}),
    }
