# Simulates answers.csv, and writes the results of lavaan and semTools for it to lavaan.json.
# Run it in this folder: Rscript make.R
library(lavaan)
set.seed(2027)
sizes <- sample(4:12, 150, replace = TRUE)
school <- rep(seq_along(sizes), sizes)
n <- length(school)
loadings <- c(.8, .9, 1, .7, 1.1)
level <- function(n, factor, residual) outer(rnorm(n, sd = factor), loadings) + matrix(rnorm(n * 5, sd = residual), n)
latent <- level(150, .55, .35)[school, ] + level(n, 1, .8)
cut_at <- function(cuts) sapply(1:5, function(item) 1 + findInterval(latent[, item], cuts[[item]]))
# y: four skewed categories. m: two to five categories. g: the y items with gaps.
y <- cut_at(list(c(0, .9, 1.8), c(.3, 1.2, 2.2), c(-.4, .8, 2), c(-1.8, -.9, .2), c(.2, 1.3, 2.5)))
m <- cut_at(list(.8, c(-.5, 1), c(-1.5, -.5, .5, 1.5), -.3, c(0, 1, 2)))
g <- replace(y, runif(n * 5) < .15, NA)
items <- function(prefix) paste0(prefix, 1:5)
data <- setNames(data.frame(school, y, m, g), c("school", items("y"), items("m"), items("g")))
write.csv(data, "answers.csv", row.names = FALSE, na = "", quote = FALSE)

# The information of one polychoric correlation, by differences of the cells' probabilities: expected, or the squared scores.
information <- function(first, second, correlation, expected = TRUE) {
  cuts <- function(x) c(-9, qnorm(head(cumsum(table(x)), -1) / sum(!is.na(x))), 9)
  cells <- function(r) t(diff(t(diff(outer(cuts(first), cuts(second), pbivnorm::pbivnorm, r)))))
  scores <- (cells(correlation + 1e-5) - cells(correlation - 1e-5)) / 2e-5 / cells(correlation)
  sum(scores^2 * if (expected) sum(complete.cases(first, second)) * cells(correlation) else table(first, second))
}

# Two fits: lavaan's default (WLSMV), and the same with the expected information for its weights and its sandwich's bread.
one_level <- function(prefix, extra = "") {
  own <- items(prefix)
  odds <- paste0("l", 1:5, "^2 / (1 - l", 1:5, "^2)", collapse = " + ")
  model <- paste("f =~", paste0("l", 1:5, "*", own, collapse = " + "), "\n", extra, "\n H := 1 / (1 + 1 / (", odds, "))")
  default <- cfa(model, data, ordered = own, std.lv = TRUE, missing = "pairwise")
  sample <- lavInspect(default, "sampstat")
  of_pairs <- function(...) combn(own, 2, function(pair) information(data[[pair[1]]], data[[pair[2]]], sample$cov[pair[1], pair[2]], ...))
  weights <- of_pairs()
  bread <- c(rep(1, length(sample$th)), of_pairs(FALSE) / weights)
  same <- cfa(
    model, data, ordered = own, std.lv = TRUE, missing = "pairwise",
    WLS.V = diag(c(rep(1, length(sample$th)), weights / n)), NACOV = lavInspect(default, "gamma") * outer(bread, bread)
  )
  found <- function(fit) list(
    loadings = as.numeric(lavInspect(fit, "est")$lambda),
    H = subset(parameterEstimates(fit), label == "H")$est,
    omega = as.numeric(semTools::compRelSEM(fit, obs.var = FALSE)),
    omega_latent = as.numeric(semTools::compRelSEM(fit, obs.var = FALSE, ord.scale = FALSE))
  )
  list(
    thresholds = as.numeric(sample$th), polychorics = sample$cov[lower.tri(sample$cov)],
    H_se = subset(parameterEstimates(default), label == "H")$se, default = found(default), same_weights = found(same),
    fit = as.list(fitMeasures(same, c("chisq", "chisq.scaled", "df", "cfi.robust", "rmsea.robust")))
  )
}

# lavaan's two-level estimates have residual variances of 1 within; here they are rescaled to a total variance of 1.
two_level <- function() {
  shared <- paste0("NA*y1 + ", paste0("l", 1:5, "*", items("y"), collapse = " + "))
  model <- paste0("level: 1\n fw =~ ", shared, "\n fw ~~ 1*fw\nlevel: 2\n fb =~ ", shared)
  table <- parameterEstimates(suppressWarnings(cfa(model, data, cluster = "school", ordered = items("y"), estimator = "WLSMV")))
  slope <- subset(table, lhs == "fw" & op == "=~")$est
  factor <- subset(table, lhs == "fb" & op == "~~")$est
  residual <- subset(table, lhs %in% items("y") & op == "~~" & level == 2)
  total <- slope^2 * (1 + factor) + 1 + residual$est
  list(
    loading_within = slope / sqrt(total), icc_latent = factor / (1 + factor),
    residual_between = residual$est / total, residual_between_se = residual$se / total
  )
}

results <- list(
  lavaan = as.character(packageVersion("lavaan")), semTools = as.character(packageVersion("semTools")),
  y = one_level("y"), m = one_level("m"), g = one_level("g"), correlated = one_level("y", "y1 ~~ y2"), two_level = two_level()
)
writeLines(jsonlite::toJSON(results, auto_unbox = TRUE, digits = 8, pretty = TRUE), "lavaan.json")
