# The partial credit model in TAM with its default settings, with person measures and item fit. Argument: a CSV file.
suppressMessages(library(TAM))
data <- read.csv(commandArgs(TRUE)[1])
invisible(capture.output(seconds <- system.time({
  fit <- tam.mml(data, control = list(progress = FALSE))
  tam.wle(fit, WLE = FALSE, progress = FALSE)
  msq.itemfitWLE(fit)
})[["elapsed"]]))
cat(jsonlite::toJSON(list(seconds = seconds, loglik = -fit$deviance / 2), auto_unbox = TRUE, digits = NA), "\n")
