# Simulates groups.csv, and writes lavaan's results for it to two JSON files. Run it in this folder: Rscript make.R
library(lavaan)
set.seed(15)
school <- rep(1:75, sample(4:12, 75, replace = TRUE))
n <- length(school)
group <- school %% 3 + 1
skewed <- function(n) (rgamma(n, 3) - 3) / sqrt(3)
first <- c(0, .5, -.3)[group] + c(1, 1.2, .9)[group] * (.5 * rnorm(75)[school] + skewed(n))
second <- .7 * first + .7 * skewed(n)
y <- cbind(outer(first, c(.8, .7, .6, .7)), outer(second, c(.9, .6, .8))) + .7 * matrix(skewed(n * 7), n)
y <- y + .2 * matrix(rnorm(75 * 7), 75)[school, ]
y[, 2] <- y[, 2] + .6 * (group == 2)
y <- round(sweep(y, 2, c(1, 2, 1, .5, 3, 1, 1), "*") + 3, 2)
colnames(y) <- paste0("y", 1:7)
g <- y
g[, 2:7][matrix(runif(n * 6), n) < plogis(y[, 1] - 5.5)] <- NA
colnames(g) <- paste0("g", 1:7)
data <- data.frame(school, group, weight = round(runif(n, .5, 2) * group, 2), y, g)
data <- data[order(group), ]
write.csv(data, "groups.csv", row.names = FALSE, na = "", quote = FALSE)

steps <- list(
  configural = "", metric = "loadings", scalar = c("loadings", "intercepts"),
  strict = c("loadings", "intercepts", "residuals")
)
measures <- c("logl", "chisq", "df", "chisq.scaling.factor", "cfi.robust", "rmsea.robust", "srmr")
analysed <- function(model, freed, ...) {
  options <- list(model, data, group = "group", estimator = "MLR", std.lv = TRUE, ...)
  fit <- function(...) do.call(cfa, c(options, list(...)))
  fits <- lapply(steps, function(equal) fit(group.equal = equal))
  fits$partial <- fit(group.equal = steps$scalar, group.partial = paste0(freed, "~1"))
  tested <- function(general, restricted) lavTestLRT(fits[[general]], fits[[restricted]])[2, "Chisq diff"]
  means <- subset(parameterEstimates(fits$partial), op == "~1" & lhs %in% c("f", "h") & group > 1)
  list(
    fit = lapply(fits, function(own) as.list(fitMeasures(own, measures))),
    difference = unname(mapply(tested, c(1:3, 1), 2:5)),
    means = means[order(means$lhs), c("est", "se")]
  )
}
one <- function(item) paste0("f =~ ", paste0(item, 1:7, collapse = " + "))
four <- function(item) paste0("f =~ ", paste0(item, 1:4, collapse = " + "))
two <- function(item) paste0(four(item), "\nh =~ ", paste0(item, 5:7, collapse = " + "))
results <- list(
  complete = analysed(four("y"), "y2"),
  gaps = analysed(four("g"), "g2", missing = "ml"),
  clusters = analysed(four("y"), "y2", cluster = "school"),
  weights = analysed(four("y"), "y2", sampling.weights = "weight", sampling.weights.normalization = "total"),
  correlated = analysed(paste0(one("y"), "\ny5 ~~ y7"), "y2"),
  subscales = analysed(two("g"), "g2", missing = "ml", cluster = "school")
)
writeLines(jsonlite::toJSON(results, digits = 8, auto_unbox = TRUE, dataframe = "columns"), "lavaan.json")

# The correlation of two traits, in all groups together.
correlation <- function(model, ...) {
  found <- standardizedSolution(cfa(model, data, estimator = "MLR", ...))
  found[found$lhs == "f" & found$rhs == "h", c("est.std", "se")]
}
tied <- "f =~ y1 + b*y2 + c*y3 + d*y4\nh =~ y5 + e*y6 + k*y7\n"
correlations <- list(
  gaps = correlation(two("g"), missing = "ml"),
  weights = correlation(two("y"), sampling.weights = "weight"),
  levels = correlation(paste0("level: 1\n", tied, "level: 2\n", tied), cluster = "school")
)
writeLines(jsonlite::toJSON(correlations, digits = 8, dataframe = "columns"), "correlations.json")
