# mirt's log-likelihood on a fine grid, for each `set` of a CSV file under its `model`.
suppressMessages(library(mirt))
data <- read.csv(commandArgs(TRUE)[1])
loglik <- function(rows) {
  items <- Filter(function(column) !all(is.na(column)), rows[grep("^c[0-9]", names(rows))])
  type <- c(pcm = "Rasch", gpcm = "gpcm", grm = "graded")[[rows$model[1]]]
  limits <- if (type == "Rasch") c(-30, 30) else c(-7, 7)
  fit <- try(suppressWarnings(suppressMessages(
    mirt(items, 1, type, quadpts = 301, verbose = FALSE, technical = list(theta_lim = limits, NCYCLES = 200))
  )), silent = TRUE)
  if (inherits(fit, "try-error")) NA else extract.mirt(fit, "logLik")
}
cat(jsonlite::toJSON(lapply(split(data, data$set), loglik), auto_unbox = TRUE, digits = NA, na = "null"), "\n")
