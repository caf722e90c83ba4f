# The four models of invariance and their tests, by FIML and MLR. Argument: a CSV file with `group` and the items.
suppressMessages(library(lavaan))
data <- read.csv(commandArgs(TRUE)[1])
model <- paste("f =~", paste(setdiff(names(data), "group"), collapse = " + "))
kinds <- c("", "loadings", "intercepts", "residuals")
analysed <- function() {
  fit <- function(step) cfa(model, data, group = "group", group.equal = setdiff(kinds[1:step], ""), missing = "ml", estimator = "MLR")
  fits <- lapply(1:4, fit)
  lavTestLRT(fits[[1]], fits[[2]], fits[[3]], fits[[4]])[-1, "Chisq diff"]
}
seconds <- replicate(3, system.time(differences <<- analysed())[["user.self"]])
cat(jsonlite::toJSON(list(seconds = median(seconds), differences = differences), auto_unbox = TRUE, digits = NA), "\n")
