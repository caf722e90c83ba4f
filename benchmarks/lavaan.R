# Lai's two fits in lavaan, with robust errors. Arguments: a CSV file with `school` and the items; repeats.
suppressMessages(library(lavaan))
arguments <- commandArgs(TRUE)
data <- read.csv(arguments[1])
items <- setdiff(names(data), "school")
p <- length(items)

pairs <- paste(sapply(seq_len(p), function(i) paste(items[i], "~~", paste(items[i:p], collapse = " + "))), collapse = "\n")
saturated <- paste("level: 1", pairs, "level: 2", pairs, sep = "\n")
loadings <- paste0("NA*", items[1], " + ", paste0("l", seq_len(p), "*", items, collapse = " + "))
factor <- paste0("level: 1\n fw =~ ", loadings, "\n fw ~~ 1*fw\nlevel: 2\n fb =~ ", loadings)
missing <- if (anyNA(data)) "fiml" else "listwise"
fit <- function(model) suppressWarnings(cfa(model, data, cluster = "school", se = "robust.huber.white", missing = missing))

seconds <- numeric(as.integer(arguments[2]))
for (i in seq_along(seconds)) seconds[i] <- system.time(fits <- list(fit(saturated), fit(factor)))[["elapsed"]]

h <- 1 / mean(1 / table(data$school[rowSums(!is.na(data[items])) > 0]))
free <- lapply(lavInspect(fits[[1]], "implied"), `[[`, "cov")
implied <- lapply(lavInspect(fits[[2]], "implied"), `[[`, "cov")
between <- lavInspect(fits[[2]], "est")[[2]]
cat(jsonlite::toJSON(list(
  seconds = median(seconds),
  version = as.character(packageVersion("lavaan")),
  alpha_b = p / (p - 1) * (sum(free[[2]]) - sum(diag(free[[2]]))) / (sum(free[[2]]) + sum(free[[1]]) / h),
  omega_b = sum(between$lambda)^2 * between$psi[1] / (sum(implied[[2]]) + sum(implied[[1]]) / h)
), auto_unbox = TRUE, digits = NA), "\n")
