# Simulates schools.csv, and writes lavaan's results for it to lavaan.json. Run it in this folder: Rscript make.R
library(lavaan)
set.seed(2027)
sizes <- sample(1:14, 90, replace = TRUE)
school <- rep(seq_along(sizes), sizes)
n <- length(school)
level <- function(n, loadings, residual) {
  outer(rnorm(n), loadings) + matrix((rgamma(n * 5, 4) - 4) / 2 * residual, n)
}
y <- level(90, c(.45, .5, .55, .3, .75), .35)[school, ] + level(n, c(.7, .8, .9, .6, .75), .7)
y[, 1:2] <- y[, 1:2] + rnorm(n, sd = .3)
y <- round(sweep(y, 2, c(1, 2, 1, .5, 3), "*") + 3, 2)
items <- paste0("y", 1:5)
colnames(y) <- items
# The g items are the same answers with gaps that depend on the first: missing at random, but not completely.
g <- y
g[, 2:5][matrix(runif(n * 4), n) < plogis(y[, 1] - 5)] <- NA
colnames(g) <- paste0("g", 1:5)
data <- data.frame(school, weight = round(runif(n, .5, 3), 2), y, g)
write.csv(data, "schools.csv", row.names = FALSE, na = "", quote = FALSE)
gaps <- setNames(data[c("school", colnames(g))], c("school", items))
h <- 1 / mean(1 / sizes)

sum_of <- function(prefix, which = 1:5) paste0("(", paste0(prefix, which, collapse = " + "), ")")
loads <- function(factor, prefix) paste0(factor, " =~ NA*y1 + ", paste0(prefix, 1:5, "*", items, collapse = " + "), "\n")
unit <- function(factor, prefix) paste0(loads(factor, prefix), factor, " ~~ 1*", factor, "\n")
residuals <- function(prefix) paste0(items, " ~~ ", prefix, 1:5, "*", items, "\n", collapse = "")
pairs <- combn(5, 2)
free <- function(prefix) {
  paste0(residuals(prefix), paste0(items[pairs[1, ]], " ~~ ", prefix, "c", 1:10, "*", items[pairs[2, ]], "\n", collapse = ""))
}
levels <- function(within, between) paste0("level: 1\n", within, "level: 2\n", between)
define <- function(...) paste0(names(c(...)), " := ", c(...), "\n", collapse = "")
lai <- function(name, tb, tw, eb, ew) {
  formulas <- c(
    sprintf("(%s + %s) / (%s + %s + %s + %s)", tb, tw, tb, tw, eb, ew),
    sprintf("%s / (%s + %s + (%s + %s) / %.12f)", tb, tb, eb, tw, ew, h),
    sprintf("%s / (%s + %s)", tw, tw, ew)
  )
  setNames(formulas, paste0(name, c("_2l", "_b", "_w")))
}
L <- paste0(sum_of("l"), "^2")
S <- paste0(sum_of("s"), "^2")
covariances <- function(prefix) paste0("2 * ", sum_of(paste0(prefix, "c"), 1:10))
alpha_true <- function(prefix) paste0("1.25 * ", covariances(prefix))
alpha_error <- function(prefix) paste0(sum_of(prefix), " - .25 * ", covariances(prefix))
individual <- function(within = "", between = "", ew = "", eb = "") {
  paste0(
    levels(paste0(unit("fw", "l"), residuals("w"), within), paste0(loads("fb", "l"), "fb ~~ v*fb\n", residuals("b"), between)),
    define(lai("omega", paste0("v * ", L), L, paste0(sum_of("b"), eb), paste0(sum_of("w"), ew)), icc_latent = "v / (1 + v)")
  )
}
models <- list(
  saturated = paste0(levels(free("w"), free("b")), define(lai("alpha", alpha_true("b"), alpha_true("w"), alpha_error("b"), alpha_error("w")))),
  individual = individual(),
  correlated = individual("y1 ~~ cw*y2\n", "y1 ~~ cb*y2\n", " + 2 * cw", " + 2 * cb"),
  free_loadings = paste0(
    levels(paste0(unit("fw", "l"), residuals("w")), paste0(unit("fb", "s"), residuals("b"))),
    define(lai("omega", S, L, sum_of("b"), sum_of("w")), omega_b_latent = sprintf("%s / (%s + %s)", S, S, sum_of("b")))
  ),
  within = paste0(levels(paste0(unit("fw", "l"), residuals("w")), free("b")), define(lai("omega", "0", L, "0", sum_of("w"))[3])),
  shared = paste0(
    levels(free("w"), paste0(unit("fb", "s"), residuals("b"))),
    define(lai("omega", S, covariances("w"), sum_of("b"), sum_of("w"))[2])
  ),
  `shared-configural` = paste0(
    levels(
      paste0(unit("fw", "l"), residuals("w")),
      paste0(loads("fb", "l"), "fb ~~ 0.111111111111*fb\n", unit("fs", "s"), "fs ~~ 0*fb\n", residuals("b"))
    ),
    define(lai("omega", S, L, paste0(L, " / 9 + ", sum_of("b")), sum_of("w"))[2])
  )
)
omega <- function(true) sprintf("%s / (%s + %s)", true, true, sum_of("w"))
single <- list(
  saturated = paste0(free("w"), define(alpha = sprintf("%s / (%s + %s)", alpha_true("w"), covariances("w"), sum_of("w")))),
  congeneric = paste0(
    unit("f", "l"), residuals("w"),
    define(omega = omega(L), H = paste0("1 / (1 + 1 / (", paste0("l", 1:5, "^2 / w", 1:5, collapse = " + "), "))"))
  ),
  equal = paste0("f =~ ", paste0("1*", items, collapse = " + "), "\nf ~~ v*f\n", residuals("w"), define(omega_tau = omega("25 * v")))
)

measures <- c(
  "logl", "chisq", "df", "chisq.scaling.factor", "cfi", "rmsea", "cfi.robust", "rmsea.robust", "srmr_within", "srmr_between"
)
# By default lavaan 0.7 holds a saturated level at its separate estimate, which is not the joint maximum.
fit <- function(model, data, ...) cfa(model, data, estimator = "MLR", optim.fix.saturated = FALSE, ...)
record <- function(fitted) {
  defined <- subset(parameterEstimates(fitted), op == ":=")
  all <- fitMeasures(fitted)
  list(
    estimate = as.list(setNames(defined$est, defined$lhs)), se = as.list(setNames(defined$se, defined$lhs)),
    fit = as.list(all[intersect(measures, names(all))])
  )
}
complete <- lapply(models, fit, data, cluster = "school")
difference <- lavTestLRT(complete$individual, complete$free_loadings)
results <- list(
  lavaan = as.character(packageVersion("lavaan")),
  two_level = lapply(complete, record),
  equal_loadings = list(robust_chi_square = difference[2, "Chisq diff"], df = difference[2, "Df diff"]),
  two_level_gaps = lapply(lapply(models[1:2], fit, gaps, cluster = "school", missing = "fiml"), record),
  one_level = lapply(lapply(single, fit, data), record),
  one_level_gaps = lapply(lapply(single, fit, gaps, missing = "fiml"), record),
  one_level_weighted = lapply(lapply(single, fit, data, sampling.weights = "weight", meanstructure = TRUE), record)
)
jsonlite::write_json(results, "lavaan.json", auto_unbox = TRUE, digits = 9, pretty = TRUE)
