# lavaan's log-likelihood for the individual construct with variances of at least zero, for each `set` of a CSV file.
suppressMessages(library(lavaan))
data <- read.csv(commandArgs(TRUE)[1])
loadings <- "NA*y1 + a*y1 + b*y2 + c*y3 + d*y4"
model <- paste0("level: 1\n fw =~ ", loadings, "\n fw ~~ 1*fw\nlevel: 2\n fb =~ ", loadings)
loglik <- function(rows) {
  fit <- try(suppressWarnings(cfa(
    model, rows, cluster = "school", bounds = "pos.var", se = "none", baseline = FALSE
  )), silent = TRUE)
  if (inherits(fit, "try-error") || !lavInspect(fit, "converged")) return(NA)
  if (any(subset(parTable(fit), op == "~~")$est < -1e-8)) NA else fit@loglik$loglik
}
invisible(capture.output(found <- lapply(split(data, data$set), loglik)))
cat(jsonlite::toJSON(found, auto_unbox = TRUE, digits = NA, na = "null"), "\n")
