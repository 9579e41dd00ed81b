"""The tree settings that every library is given."""

import math
from dataclasses import dataclass

import feat
from bench._workloads import Workload

FAMILIES = {
    "plain": ("ht",),
    "adaptive": ("hat", "feat", "fairtree"),
    "efdt": ("efdt",),
    "forest": ("fairforest",),
}
FAMILY_OF = {model: family for family, models in FAMILIES.items() for model in models}
N_TREES = 10


@dataclass(frozen=True)
class Settings:
    grace_period: int
    delta: float
    tau: float
    lambda_value: float = 1  # forests only, as is the next
    max_features: int = 0

    @staticmethod
    def of(family: str, work: Workload) -> "Settings":
        """The defaults of feat's model, so that the peers follow when those change."""
        params = feat.make(FAMILIES[family][0], **work.params).params
        tree = params["grace_period"], params["delta"], params["tau"]
        if family != "forest":
            return Settings(*tree)
        return Settings(*tree, params["lambda_value"], _count(params["max_features"], len(work.features)))


def _count(max_features: float | str | None, n_features: int) -> int:
    if max_features is None:
        return n_features
    if isinstance(max_features, str):
        return round({"sqrt": math.sqrt, "log2": math.log2}[max_features](n_features))
    return max_features if isinstance(max_features, int) else max(1, round(max_features * n_features))
