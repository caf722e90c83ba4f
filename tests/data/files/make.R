# Writes labelled.rds and several.rda. Run from this folder: Rscript make.R
library(haven)
d <- data.frame(
  id = 1:4, count = c(1L, NA, 3L, 4L), name = c("a", NA, "é", "c"), flag = c(TRUE, NA, FALSE, TRUE),
  ranked = ordered(c("low", "high", NA, "mid"), c("low", "mid", "high")), sorted = factor(c("low", "high", NA, "mid")),
  digits = factor(c(10, 2, 2, NA)), day = as.Date("2024-02-28") + 0:3
)
d$often <- labelled_spss(c(1, 2, 9, NA), c(nie = 1, oft = 2, wn = 9), na_values = 9, label = "Wie oft")
d$scaled <- scale(1:4)
saveRDS(d, "labelled.rds")
m <- matrix(1:6, 3, dimnames = list(NULL, c("a", "b")))
f <- function(x) x
save(f, m, d, file = "several.rda", compress = "xz")
