# Simulates answers.csv, and writes the results of lavaan and psych for it to peers.json.
# Run it in this folder: Rscript make.R
library(lavaan)
set.seed(2027)
school <- rep(1:80, sample(4:10, 80, replace = TRUE))
n <- length(school)
general <- c(.5, .6, .4, .7, .5, .4, .6, .45, .55, .6, .4, .5)
specific <- kronecker(diag(3), rep(1, 4)) * c(.6, .4, .6, .4, .5, .7, .4, .55, .5, .4, .65, .5)
level <- function(n, factor, residual) {
  matrix(rnorm(n * 4, sd = factor), n) %*% t(cbind(general, specific)) + matrix((rgamma(n * 12, 4) - 4) / 2 * residual, n)
}
y <- round(sweep(level(80, .7, .3)[school, ] + level(n, 1, .65), 2, rep(c(1, 2, 1.5), 4), "*") + 5, 2)
colnames(y) <- items <- paste0(rep(c("a", "b", "c"), each = 4), 1:4)
g <- y
g[matrix(runif(n * 12), n) < .05] <- NA
write.csv(data.frame(school, y, g = g), "answers.csv", row.names = FALSE, na = "", quote = FALSE)

loads <- function(name, own) paste0(name, " =~ NA*", own[1], " + ", paste0(name, own, "*", own, collapse = " + "))
groups <- split(items, rep(c("A", "B", "C"), each = 4))
correlated <- paste(mapply(loads, names(groups), groups), collapse = "\n")
indices <- c("chisq", "df", "chisq.scaled", "cfi", "rmsea", "cfi.robust", "rmsea.robust")
share <- function(estimates, weights, factors = TRUE) {
  effects <- weights %*% estimates$lambda
  total <- effects %*% estimates$psi %*% t(effects) + weights %*% estimates$theta %*% weights
  as.numeric(effects[factors] %*% estimates$psi[factors, factors] %*% effects[factors] / total)
}
parts <- lapply(groups, function(own) as.numeric(items %in% own))

one_level <- function(answers) {
  total <- function(labels) paste0("(", paste(labels, collapse = " + "), ")")
  sums <- sapply(names(groups), function(name) total(paste0(name, groups[[name]])))
  true <- sprintf("%1$s^2 + %2$s^2 + %3$s^2 + 2 * (ab * %1$s * %2$s + ac * %1$s * %3$s + bc * %2$s * %3$s)", sums[1], sums[2], sums[3])
  defined <- paste0(
    "\n A ~~ ab*B + ac*C \n B ~~ bc*C \n", paste0(items, " ~~ e", items, "*", items, collapse = "\n"),
    "\n true := ", true, "\n omega := true / (true + ", total(paste0("e", items)), ")"
  )
  fitted <- function(model, ...) cfa(model, data.frame(answers), std.lv = TRUE, missing = "ml", estimator = "MLR", ...)
  named <- fitted(paste(correlated, defined))
  both <- fitted(paste(loads("G", items), "\n", correlated), orthogonal = TRUE)
  estimates <- lavInspect(named, "est")
  true_scores <- lavInspect(named, "h1")$cov - estimates$theta
  list(
    omega_total = share(estimates, rep(1, 12)), se = subset(parameterEstimates(named), label == "omega")$se,
    difference = share(estimates, rep(c(1, -1, .5), each = 4)), parts = unname(sapply(parts, share, estimates = estimates)),
    from_total = unname(sapply(parts, function(own) sum(own %*% true_scores)^2 / sum(own %*% true_scores %*% own) / sum(true_scores + estimates$theta))),
    loadings = unname(rowSums(lavInspect(named, "std")$lambda)),
    omega_hierarchical = share(lavInspect(both, "est"), rep(1, 12), 1),
    specific = unname(sapply(parts, share, estimates = lavInspect(both, "est"), factors = 2:4)),
    general = unname(lavInspect(both, "std")$lambda[, 1]),
    correlated = as.list(fitMeasures(named, indices)), bifactor = as.list(fitMeasures(both, indices))
  )
}

two_level <- function() {
  model <- paste("level: 1\n", correlated, "\n A ~~ 1*A \n B ~~ 1*B \n C ~~ 1*C \n level: 2\n", correlated)
  fit <- cfa(model, data.frame(school, y), cluster = "school", estimator = "MLR")
  true <- sapply(lavInspect(fit, "est"), function(own) sum(own$lambda %*% own$psi %*% t(own$lambda)))
  total <- true + sapply(lavInspect(fit, "est"), function(own) sum(own$theta))
  omegas <- c(sum(true) / sum(total), true[2] / (total[2] + total[1] * mean(1 / table(school))), true[1] / total[1])
  list(omega_total = unname(omegas), correlated = as.list(fitMeasures(fit, indices[1:5])))
}

unrestricted <- function() {
  fit <- psych::fa(y, 3, fm = "minres", rotate = "oblimin")
  order <- apply(abs(fit$loadings[c(1, 5, 9), ]), 1, which.max)
  second <- psych::fa(fit$Phi, 1, fm = "minres")$loadings
  list(
    omega_total = 1 - sum(fit$uniquenesses * diag(cov(y))) / sum(cov(y)),
    omega_hierarchical = sum(fit$loadings %*% second * sqrt(diag(cov(y))))^2 / sum(cov(y)),
    loadings = unname(fit$loadings[, order]), correlations = fit$Phi[order, order][lower.tri(diag(3))]
  )
}

results <- list(
  lavaan = as.character(packageVersion("lavaan")), psych = as.character(packageVersion("psych")),
  complete = one_level(y), gaps = one_level(g), two_level = two_level(), unrestricted = unrestricted()
)
writeLines(jsonlite::toJSON(results, auto_unbox = TRUE, digits = 8), "peers.json")
