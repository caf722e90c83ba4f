"""What columns and statistics are called in reports and plots."""

import re

_KINDS = ("alpha", "omega", "omega_total", "omega_hierarchical", "omega_unrestricted")
_SCORES = {"_2l": "overall", "_3l": "overall", "_b": "between", "_b_ar": "between", "_w": "within"}
_MIDDLE = {"": "", "_middle": ", middle-level mean", "_middle_centred": ", centred middle-level mean"}
_NAMES = {
    **{
        kind + end: f"{kind.capitalize().replace('_', ' ')}, {score} ({kind + end})"
        for kind in _KINDS
        for end, score in _SCORES.items()
    },
    **{kind + end: kind.capitalize().replace("_", " ") + score for kind in _KINDS for end, score in _MIDDLE.items()},
    "name": "Statistic",
    "middle_mean": "Middle-level mean",
    "middle_centred": "Centred middle-level mean",
    "from_total": "Predicted by the total",
    "q": "Share of the middle level's variance in a mean",
    "omega_tau": "Omega, equal loadings (omega_tau)",
    "H": "Coefficient H",
    "omega_b_latent": "Omega, latent between",
    "omega_latent": "Omega, latent responses",
    "linear": "Linear model",
    "icc_latent": "Latent ICC",
    "icc2": "ICC(2)",
    "icc1_anova": "ICC(1), by ANOVA",
    "icc2_anova": "ICC(2), by ANOVA",
    "anova_f": "ANOVA F",
    "item_rest": "Item–rest r",
    "mean_inter_item_r": "Mean inter-item r",
    "sem": "Standard error of measurement",
    "reliable_change": "Smallest reliable change",
    "median_n": "Median cluster size",
    "reliability_at_median_n": "Reliability at the median size",
    "rwg_median": "Median rwg(j)",
    "rwg_mean": "Mean rwg(j)",
    "average_deviation_median": "Median average deviation",
    "difference_chi_square": "Δχ²",
    "difference_df": "Δdf",
    "difference_p": "p of Δχ²",
    "cfi_change": "ΔCFI",
    "rmsea_change": "ΔRMSEA",
    "squared_correlation": "Reliability (squared correlation with the trait)",
    "variance_persons": "Variance of the persons, without halo",
    "variance_halo": "Variance of the halo",
    "p_one_trait": "p for one trait",
    "sd_se": "SE of the SD",
    "slope_p_holm": "Slope, Holm p",
    "marginal": "Marginal reliability",
    "marginal_nonextreme": "Marginal reliability, no extreme scores",
    "marginal_wle": "Marginal reliability, WLE",
    "marginal_cluster": "Marginal reliability, clusters",
    "marginal_within": "Marginal reliability, within clusters",
    "n_extreme": "Persons with an extreme score",
    "eap": "EAP reliability",
    "loglik": "Log-likelihood",
    "loglik_two_level": "Log-likelihood, two-level model",
    "days": "Occasions",
    "r_hat": "R-hat",
    "monte_carlo_se": "Monte Carlo SE",
    "ess_bulk": "Bulk ESS",
    "ess_tail": "Tail ESS",
    "p_holm": "Holm p",
    "harmonic_n_middle": "Harmonic mean size, middle level",
    "harmonic_n": "Harmonic mean cluster size",
    "ncomp": "Components",
    "ncomp_within": "Components within",
    "ncomp_between": "Components between",
    "kish_l": "Kish's L",
    "n_items": "Number of items",
    "respondents_mean": "Respondents' mean",
    "nonrespondents_mean": "Non-respondents' mean",
    "deff": "Design effect",
    "max_score": "Highest score",
}
_WORDS = {
    **{word: word.upper() for word in ("se", "sd", "icc", "aic", "bic", "cfi", "tli", "rmsea", "srmr", "rmse", "mse")},
    **{word: word.upper() for word in ("eap", "wle", "ml", "dif", "psu", "q3", "ess", "lr", "sdr", "snr", "reml")},
    **{word: word for word in ("n", "p", "q", "z", "t", "r", "df")},
    "anova": "ANOVA",
    "psus": "PSUs",
    "icc1": "ICC(1)",
    "icc2": "ICC(2)",
}
_PHRASES = {"chi square": "χ²", "Chi square": "χ²", " without": " if dropped"}


def heading(name: str) -> str:
    """'Infit z' for `infit_z`. A name that is not in our own snake case stays as it is."""
    if name in _NAMES:
        return _NAMES[name]
    if (plain := re.sub("(_adj)?(_het)?$", "", name)) in _NAMES:
        return f"{heading(plain).replace(plain, name)}, adjusted"
    kind, _, level = name.partition("=")
    if level and kind in ("share", "total", "probability", "really"):
        return f"{kind.capitalize()}: {level}"
    if not re.fullmatch(r"[a-z][a-z0-9]*(_[a-z0-9]+)*", name):
        return name
    # A coefficient keeps its name, which reports set as a Greek letter with a subscript.
    first, *rest = re.findall(r"(?:omega|alpha)_(?:2l|3l|b|w)(?![^_])|[^_]+", name.removeprefix("n_"))
    first = first if "_" in first else _WORDS.get(first, first.capitalize())
    words = " ".join([first, *(_WORDS.get(word, word) for word in rest)])
    return re.sub("|".join(_PHRASES), lambda match: _PHRASES[match[0]], words)
