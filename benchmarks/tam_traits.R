# Three correlated traits in TAM, on 2,000 quasi-Monte Carlo nodes. Argument: a CSV file with the traits' items in turn.
suppressMessages(library(TAM))
data <- read.csv(commandArgs(TRUE)[1])
loadings <- diag(3)[rep(1:3, each = ncol(data) / 3), ]
invisible(capture.output(seconds <- system.time(
  fit <- tam.mml(data, Q = loadings, control = list(snodes = 2000, progress = FALSE))
)[["user.self"]]))
r <- cov2cor(fit$variance)
cat(jsonlite::toJSON(list(seconds = seconds, correlations = r[lower.tri(r)]), auto_unbox = TRUE, digits = NA), "\n")
