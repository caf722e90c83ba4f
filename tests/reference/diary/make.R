# Simulates an unbalanced diary with missing answers, and records lme4's fits. Run it in this folder.
suppressMessages(library(lme4))
set.seed(6)
wide <- expand.grid(prompt = 1:3, day = 1:4, person = 1:25)
wide$occasion <- 3 * (wide$day - 1) + wide$prompt
effect <- function(group, sd) rnorm(max(group), 0, sd)[group]
rows <- seq_len(nrow(wide))
trait <- effect(wide$person, 1) + effect(wide$occasion, 0.4) + effect(4 * (wide$person - 1) + wide$day, 0.9) + effect(rows, 0.7)
items <- paste0("y", 1:4)
for (j in 1:4) {
  noise <- effect(wide$person, 0.4) + effect(wide$occasion, 0.2) + effect(rows, 0.5 + j / 10)
  wide[[items[j]]] <- round(3 + j / 5 + (0.6 + j / 10) * trait + noise, 2)
}
wide <- wide[runif(nrow(wide)) > 0.25, ]
wide[items][matrix(runif(4 * nrow(wide)) < 0.05, ncol = 4)] <- NA
write.csv(wide, "diary.csv", row.names = FALSE, na = "")

keys <- c("person", "day", "occasion")
wide[keys] <- lapply(wide[keys], factor)
wide$row <- factor(seq_len(nrow(wide)))
long <- na.omit(data.frame(wide[c(keys, "row")], item = rep(items, each = nrow(wide)), y = unlist(wide[items]), row.names = NULL))
whole <- na.omit(transform(wide, y = y1 + y2 + y3 + y4))

fitted <- function(model, data) {
  fit <- lmer(model, data, control = lmerControl(optimizer = "bobyqa", optCtrl = list(rhoend = 1e-10)))
  components <- as.data.frame(VarCorr(fit))
  c(as.list(setNames(components$vcov, components$grp)), loglik = as.numeric(logLik(fit)))
}
values <- list(
  lme4 = as.character(packageVersion("lme4")),
  crossed_items = fitted(y ~ (1 | person) + (1 | occasion) + (1 | item) + (1 | row) + (1 | person:item) + (1 | occasion:item), long),
  nested_items = fitted(y ~ (1 | person) + (1 | person:day) + (1 | item) + (1 | row) + (1 | person:item) + (1 | person:day:item), long),
  crossed_sum = fitted(y ~ (1 | person) + (1 | occasion), whole),
  nested_sum = fitted(y ~ (1 | person) + (1 | person:day), whole)
)
jsonlite::write_json(values, "values.json", auto_unbox = TRUE, digits = 10, pretty = TRUE)
