# lavaan's two-level WLSMV fit. Arguments: a CSV file with `school` and the items; repeats.
suppressMessages(library(lavaan))
arguments <- commandArgs(TRUE)
data <- read.csv(arguments[1])
items <- setdiff(names(data), "school")
loadings <- paste0("NA*", items[1], " + ", paste0("l", seq_along(items), "*", items, collapse = " + "))
model <- paste0("level: 1\n fw =~ ", loadings, "\n fw ~~ 1*fw\nlevel: 2\n fb =~ ", loadings)

seconds <- numeric(as.integer(arguments[2]))
for (i in seq_along(seconds)) {
  seconds[i] <- system.time(
    fit <- suppressWarnings(cfa(model, data, cluster = "school", ordered = items, estimator = "WLSMV"))
  )[["elapsed"]]
}
table <- parameterEstimates(fit)
cat(jsonlite::toJSON(list(
  seconds = median(seconds),
  version = as.character(packageVersion("lavaan")),
  loadings = subset(table, lhs == "fw" & op == "=~")$est,
  factor = subset(table, lhs == "fb" & op == "~~")$est,
  residuals = subset(table, lhs %in% items & op == "~~" & level == 2)$est
), auto_unbox = TRUE, digits = NA), "\n")
