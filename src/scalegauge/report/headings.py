"""What columns and statistics are called in reports and plots."""

import re

_NAMES = {
    "name": "Statistic",
    "alpha": "Alpha",
    "omega": "Omega",
    "omega_tau": "Omega, equal loadings",
    "H": "Coefficient H",
    "alpha_2l": "Alpha, raw score",
    "alpha_b": "Alpha, between",
    "alpha_w": "Alpha, within",
    "omega_2l": "Omega, raw score",
    "omega_b": "Omega, between",
    "omega_w": "Omega, within",
    "omega_b_latent": "Omega, latent between",
    "icc_latent": "Latent ICC",
    "marginal": "Marginal reliability",
    "marginal_nonextreme": "Marginal reliability, no extreme scores",
    "eap": "EAP reliability",
    "loglik": "Log-likelihood",
    "harmonic_n": "Harmonic mean cluster size",
    "ncomp": "Components",
    "ncomp_within": "Components within",
    "ncomp_between": "Components between",
    "kish_l": "Kish's L",
    "chi_square": "χ²",
    "deff": "Design effect",
    "max_score": "Highest score",
}
_WORDS = {
    **{word: word.upper() for word in ("se", "sd", "icc", "aic", "bic", "cfi", "tli", "rmsea", "srmr", "rmse", "mse")},
    **{word: word.upper() for word in ("eap", "wle", "ml", "dif", "psu", "q3", "ess", "lr", "sdr", "snr")},
    **{word: word for word in ("n", "p", "z", "t", "r", "df")},
    "psus": "PSUs",
    "icc1": "ICC(1)",
    "icc2": "ICC(2)",
    "rhat": "R-hat",
    "loglik": "log-likelihood",
}
SYMBOLS = re.compile(r"\b(n|p|z|t|r|df|SE|SD)\b")  # set in italics in a heading


def heading(name: str) -> str:
    """'Infit z' for `infit_z`. A name that is not in our own snake case stays as it is."""
    if name in _NAMES:
        return _NAMES[name]
    if not re.fullmatch(r"[a-z][a-z0-9]*(_[a-z0-9]+)*", name):
        return name
    first, *rest = name.removeprefix("n_").split("_")
    return " ".join([_WORDS.get(first, first.capitalize()), *(_WORDS.get(word, word) for word in rest)])
