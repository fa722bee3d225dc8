"""The table of a sweep over k, and the one rule that chooses from it."""

from dataclasses import dataclass

import numpy as np

CLEAR = 4.5  # the separation from which clusters stand clear of one another
WEAK = 0.25  # the silhouette below which Kaufman & Rousseeuw see no substantial structure

MEASURES = {
    "silhouette": "silhouette",
    "calinski_harabasz": "Calinski-Harabasz",
    "davies_bouldin": "Davies-Bouldin",
    "separation": "separation",
}


@dataclass(frozen=True)
class Sweep:
    """Every array has one entry a k, and NaN where a measure has no value."""

    k: np.ndarray
    inertia: np.ndarray
    silhouette: np.ndarray
    calinski_harabasz: np.ndarray
    davies_bouldin: np.ndarray
    separation: np.ndarray
    silhouette_method: str  # "exact", "sampled" or "centre-based"
    silhouette_rows: int

    @property
    def votes(self) -> dict[str, int]:
        """The k that each measure prefers, and of equals the least."""
        scores = {
            "silhouette": self.silhouette,
            "calinski_harabasz": self.calinski_harabasz,
            "davies_bouldin": -self.davies_bouldin,
            # Groups of clusters stand clear too, so the finest such division counts.
            "separation": np.where(self.separation >= CLEAR, -self.inertia, np.nan),
        }
        return {
            name: int(self.k[np.nanargmax(score)])
            for name, score in scores.items()
            if not np.isnan(score).all()
        }

    @property
    def candidates(self) -> list[int]:
        return sorted({self.chosen, *self.votes.values()})

    @property
    def chosen(self) -> int:
        """The best silhouette, unless more clusters than that all stand clear."""
        least, votes = int(self.k[0]), self.votes
        return max(votes.get("silhouette", least), votes.get("separation", least))

    @property
    def reason(self) -> str:
        votes, chosen = self.votes, self.chosen
        if len(self.k) == 1:
            return "it is the only k tried"
        reasons = {
            "silhouette": "it has the best silhouette",
            "separation": "it is the largest k at which all clusters stand clear of one another",
        }
        held = [reason for name, reason in reasons.items() if votes.get(name) == chosen]
        return ", and ".join(held) or "no k divides the rows"

    @property
    def agreement(self) -> str:
        backers = {
            k: ", ".join(MEASURES[name] for name, vote in self.votes.items() if vote == k)
            for k in self.candidates
        }
        if len(backers) == 1:
            return "The measures agree." if self.votes and len(self.k) > 1 else ""
        listed = "; ".join(f"{k} ({names})" for k, names in backers.items())
        return f"The measures disagree. Candidates: k = {listed}."

    @property
    def cautions(self) -> list[str]:
        place, found = self.k.tolist().index(self.chosen), []
        if 0 < place == len(self.k) - 1 and self.inertia[place] > 0:
            found.append(f"{self.chosen} is the largest k tried, so a wider range may hold a better one.")
        if self.silhouette[place] < WEAK and not self.separation[place] >= CLEAR:
            found.append(f"A silhouette below {WEAK} means that the clusters are weak, if there are any.")
        return found


def silhouette_basis(method: str, rows: int) -> str:
    return {
        "exact": f"exact, on all {rows:,} rows",
        "sampled": f"taken on a sample of {rows:,} rows",
        "centre-based": f"centre-based, on {rows:,} rows, as rows stay on their sites",
    }[method]
