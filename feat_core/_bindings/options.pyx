"""The engine's enums and limits, under the names that the models' parameters give them."""

from feat_core._bindings cimport batch_loop
from feat_core._common cimport settings
from feat_core._fairness cimport books

CRITERIA = {
    "ig": settings.IG,
    "feig": settings.FEIG,
    "feig-mean": settings.FEIG_MEAN,
    "feig-exp": settings.FEIG_EXP,
    "fig": settings.FIG,
    "ig-igs": settings.IG_MINUS_IGS,
    "ig/igs": settings.IG_OVER_IGS,
    "ig+igs": settings.IG_PLUS_IGS,
}
LEAF_MODELS = {
    "mc": settings.MAJORITY,
    "nb": settings.BAYES,
    "nba": settings.MAJORITY_OR_BAYES,
    "logistic": settings.LOGISTIC,
    "mixture": settings.MIXTURE,
}
SWAPS = {"continuous": settings.SWAP_CONTINUOUSLY, "paper": settings.SWAP_AT_ALARMS, "eager": settings.SWAP_EAGERLY}
WATCHES = {None: settings.WATCH_NONE, "all": settings.WATCH_ALL, "root": settings.WATCH_ROOT}
NOTIONS = {"statistical": books.STATISTICAL, "opportunity": books.OPPORTUNITY, "odds": books.ODDS}
CORRECTIONS = {None: settings.NO_CORRECTION, "massaging": settings.MASSAGING, "reweighting": settings.REWEIGHTING}
METHODS = {
    None: settings.NO_METHOD,
    "boosting": settings.BOOSTING,
    "oversampling": settings.OVERSAMPLING,
    "last label": settings.LAST_LABEL,
}
RECORDING = {None: batch_loop.WITHOUT_PARITY, "learn": batch_loop.AT_LEARNING, "decide": batch_loop.AT_DECISION}
