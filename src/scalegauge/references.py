"""The works that the methods paragraphs cite."""

import re
from functools import cache

WORKS = (
    "Akaike, H. (1974). A new look at the statistical model identification. IEEE Transactions on Automatic Control, "
    "19(6), 716–723.",
    "Andrich, D. (1978). A rating formulation for ordered response categories. Psychometrika, 43(4), 561–573.",
    "Binder, D. A. (1983). On the variances of asymptotically normal estimators from complex surveys. International "
    "Statistical Review, 51(3), 279–292.",
    "Bliese, P. D. (2000). Within-group agreement, non-independence, and reliability: Implications for data "
    "aggregation and analysis. In K. J. Klein & S. W. J. Kozlowski (Eds.), Multilevel theory, research, and methods in "
    "organizations: Foundations, extensions, and new directions (pp. 349–381). Jossey-Bass.",
    "Bock, R. D., & Aitkin, M. (1981). Marginal maximum likelihood estimation of item parameters: Application of an "
    "EM algorithm. Psychometrika, 46(4), 443–459.",
    "Bock, R. D., & Mislevy, R. J. (1982). Adaptive EAP estimation of ability in a microcomputer environment. Applied "
    "Psychological Measurement, 6(4), 431–444.",
    "Browne, M. W. (1984). Asymptotically distribution-free methods for the analysis of covariance structures. British "
    "Journal of Mathematical and Statistical Psychology, 37(1), 62–83.",
    "Chen, F. F. (2007). Sensitivity of goodness of fit indexes to lack of measurement invariance. Structural Equation "
    "Modeling, 14(3), 464–504.",
    "Christensen, K. B., Makransky, G., & Horton, M. (2017). Critical values for Yen's Q3: Identification of local "
    "dependence in the Rasch model using residual correlations. Applied Psychological Measurement, 41(3), 178–194.",
    "Cranford, J. A., Shrout, P. E., Iida, M., Rafaeli, E., Yip, T., & Bolger, N. (2006). A procedure for evaluating "
    "sensitivity to within-person change: Can mood measures in diary studies detect change reliably? Personality and "
    "Social Psychology Bulletin, 32(7), 917–929.",
    "Geldhof, G. J., Preacher, K. J., & Zyphur, M. J. (2014). Reliability estimation in a multilevel confirmatory "
    "factor analysis framework. Psychological Methods, 19(1), 72–91. https://doi.org/10.1037/a0032138",
    "Gelman, A. (2006). Prior distributions for variance parameters in hierarchical models. Bayesian Analysis, 1(3), "
    "515–534.",
    "Green, S. B., & Yang, Y. (2009). Reliability of summed item scores using structural equation modeling: An "
    "alternative to coefficient alpha. Psychometrika, 74(1), 155–167.",
    "Haberman, S. J. (2008). When can subscores have value? Journal of Educational and Behavioral Statistics, 33(2), "
    "204–229.",
    "Hancock, G. R., & Mueller, R. O. (2001). Rethinking construct reliability within latent variable systems. In R. "
    "Cudeck, S. du Toit, & D. Sörbom (Eds.), Structural equation modeling: Present and future (pp. 195–216). "
    "Scientific Software International.",
    "Holm, S. (1979). A simple sequentially rejective multiple test procedure. Scandinavian Journal of Statistics, "
    "6(2), 65–70.",
    "Horn, J. L. (1965). A rationale and test for the number of factors in factor analysis. Psychometrika, 30(2), "
    "179–185.",
    "James, L. R., Demaree, R. G., & Wolf, G. (1984). Estimating within-group interrater reliability with and without "
    "response bias. Journal of Applied Psychology, 69(1), 85–98.",
    "Lai, M. H. C. (2021). Composite reliability of multilevel data: It's about observed scores and construct "
    "meanings. Psychological Methods, 26(1), 90–102. https://doi.org/10.1037/met0000287",
    "Linacre, J. M. (1989). Many-facet Rasch measurement. MESA Press.",
    "Little, R. J., & Vartivarian, S. (2005). Does weighting for nonresponse increase the variance of survey means? "
    "Survey Methodology, 31(2), 161–168.",
    "Louis, T. A. (1982). Finding the observed information matrix when using the EM algorithm. Journal of the Royal "
    "Statistical Society, Series B, 44(2), 226–233.",
    "Masters, G. N. (1982). A Rasch model for partial credit scoring. Psychometrika, 47(2), 149–174.",
    "Mislevy, R. J. (1991). Randomization-based inference about latent variables from complex samples. Psychometrika, "
    "56(2), 177–196.",
    "Müller, U. K. (2013). Risk of Bayesian inference in misspecified models, and the sandwich covariance matrix. "
    "Econometrica, 81(5), 1805–1849.",
    "Muraki, E. (1992). A generalized partial credit model: Application of an EM algorithm. Applied Psychological "
    "Measurement, 16(2), 159–176.",
    "Olsson, U. (1979). Maximum likelihood estimation of the polychoric correlation coefficient. Psychometrika, "
    "44(4), 443–460.",
    "Rubin, D. B. (1987). Multiple imputation for nonresponse in surveys. Wiley.",
    "Samejima, F. (1969). Estimation of latent ability using a response pattern of graded scores (Psychometric "
    "Monograph No. 17). Psychometric Society.",
    "Satorra, A., & Bentler, P. M. (2001). A scaled difference chi-square test statistic for moment structure "
    "analysis. Psychometrika, 66(4), 507–514.",
    "Schmid, J., & Leiman, J. M. (1957). The development of hierarchical factor solutions. Psychometrika, 22(1), "
    "53–61.",
    "Schwarz, G. (1978). Estimating the dimension of a model. The Annals of Statistics, 6(2), 461–464.",
    "Shrout, P. E., & Lane, S. P. (2012). Psychometrics. In M. R. Mehl & T. S. Conner (Eds.), Handbook of research "
    "methods for studying daily life (pp. 302–320). Guilford Press.",
    "Swain, A. J. (1975). Analysis of parametric structures for variance matrices [Doctoral dissertation]. University "
    "of Adelaide.",
    "Vehtari, A., Gelman, A., Simpson, D., Carpenter, B., & Bürkner, P.-C. (2021). Rank-normalization, folding, and "
    "localization: An improved R-hat for assessing convergence of MCMC. Bayesian Analysis, 16(2), 667–718.",
    "Warm, T. A. (1989). Weighted likelihood estimation of ability in item response theory. Psychometrika, 54(3), "
    "427–450.",
    "Woodruff, R. S. (1952). Confidence intervals for medians and other position measures. Journal of the American "
    "Statistical Association, 47(260), 635–646.",
    "Wright, B. D., & Masters, G. N. (1982). Rating scale analysis. MESA Press.",
    "Yen, W. M. (1984). Effects of local item dependence on the fit and equating performance of the three-parameter "
    "logistic model. Applied Psychological Measurement, 8(2), 125–145.",
)
_AUTHORS = {work: work.partition(",")[0] for work in WORKS}


def cited_in(text: str) -> tuple[str, ...]:
    """The works whose first author and year the text names, as in '(Horn, 1965)' or 'Geldhof et al. (2014)'."""
    return tuple(work for work, author in _AUTHORS.items() if author in text and _citation(work).search(text))


@cache
def _citation(work: str) -> re.Pattern[str]:
    author, year = _AUTHORS[work], work.partition("(")[2][:4]
    return re.compile(rf"{author}(?<!& {author})[^;()]{{0,30}}[ (]{year}")
