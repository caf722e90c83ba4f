# Times R's survey package on the file that speed_estimate.py gives it. Reading the file is not timed.
suppressMessages(library(survey))
options(survey.replicates.mse = TRUE)
arguments <- commandArgs(TRUE)
d <- read.csv(arguments[1])
clustered <- function() svydesign(~psu, strata = ~stratum, weights = ~weight, data = d, nest = TRUE)
design <- switch(arguments[2],
  design = clustered,
  fay = function() svrepdesign(data = d, weights = ~weight, repweights = "^rep", type = "Fay", rho = 0.5),
  raked = function() {
    sizes <- c(1e6, 5e5, rep(2e5, 4))
    calibrate(clustered(), ~ factor(sex) + factor(age), sizes, calfun = "raking", epsilon = 1e-10)
  }
)
analyse <- function() {
  sample <- design()
  svytotal(~y, sample)
  svyvar(~y, sample)
  svyby(~y, ~group, sample, svytotal)
  svyby(~y, ~group, sample, svyvar)
  list(all = svymean(~y, sample, deff = "replace"), groups = svyby(~y, ~group, sample, svymean, deff = "replace"))
}
seconds <- system.time(found <- analyse())[["elapsed"]]
if (seconds < 3) seconds <- median(replicate(3, system.time(analyse())[["elapsed"]]))
means <- unname(c(coef(found$all), coef(found$groups)))
errors <- unname(c(SE(found$all), SE(found$groups)))
cat(jsonlite::toJSON(list(seconds = seconds, means = means, errors = errors), digits = 12, auto_unbox = TRUE), "\n")
