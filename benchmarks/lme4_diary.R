# Times lme4's variance components for a diary. Arguments: the CSV file, and "crossed" or "nested".
suppressMessages(library(lme4))
arguments <- commandArgs(trailingOnly = TRUE)
wide <- read.csv(arguments[1])
items <- grep("^y", names(wide), value = TRUE)
if (arguments[2] == "crossed") {
  data <- na.omit(data.frame(
    person = wide$person, day = wide$day, item = rep(items, each = nrow(wide)), y = unlist(wide[items], use.names = FALSE)
  ))
  data[c("person", "day", "item")] <- lapply(data[c("person", "day", "item")], factor)
  model <- y ~ 1 + (1 | person) + (1 | day) + (1 | item) + (1 | person:day) + (1 | person:item) + (1 | day:item)
} else {
  data <- data.frame(person = factor(wide$person), day = factor(wide$day), y = rowSums(wide[items]))
  model <- y ~ 1 + (1 | person) + (1 | person:day)
}
seconds <- system.time(fit <- suppressMessages(suppressWarnings(lmer(model, data))))[["elapsed"]]
components <- as.data.frame(VarCorr(fit))
variances <- as.list(setNames(components$vcov, components$grp))
cat(jsonlite::toJSON(list(seconds = seconds, variances = variances), auto_unbox = TRUE, digits = 10), "\n")
