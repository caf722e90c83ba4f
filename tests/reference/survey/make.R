# Simulates sample.csv, and writes what R's survey package finds in it to values.json.
# Run from this folder: Rscript make.R
suppressMessages(library(survey))
set.seed(4)
options(survey.replicates.mse = TRUE)

n <- 240
d <- data.frame(stratum = rep(1:6, each = 40), psu = rep(rep(1:4, c(6, 9, 11, 14)), 6))
d$half <- as.integer(d$psu > 2)
d$lone <- ifelse(d$stratum <= 2, 1, d$psu)
d$school <- 10 * d$stratum + d$psu
d$psus <- 4 + 3 * d$stratum
d$sex <- sample(c("f", "m"), n, TRUE)
d$age <- sample(1:3, n, TRUE)
d$w <- round(exp(rnorm(n, 2.5 + 0.1 * d$stratum, 0.5)), 2)
d$y <- round(50 + 3 * d$age + 4 * (d$sex == "m") + rnorm(70, 0, 3)[d$school] + rnorm(n, 0, 6), 1)
d$partial <- ifelse(runif(n) < plogis(-0.6 + 0.7 * d$age), d$y, NA)
d$pv1 <- round(d$y + rnorm(n, 0, 3), 1)
d$pv2 <- round(d$y + rnorm(n, 0, 3), 1)
d$pv3 <- round(d$y + rnorm(n, 0, 3), 1)
paired <- svydesign(~half, strata = ~stratum, weights = ~w, data = d, nest = TRUE)
fay <- round(weights(as.svrepdesign(paired, "Fay", fay.rho = 0.5), "analysis"), 3)
colnames(fay) <- paste0("fay", seq_len(ncol(fay)))
write.csv(cbind(d, fay), "sample.csv", row.names = FALSE, na = "", quote = FALSE)

d$high <- as.numeric(d$y >= 60)
pair <- function(x) unname(c(coef(x), SE(x)))
everything <- function(design) {
  by <- svyby(~y, ~sex, design, svymean, covmat = TRUE)
  list(
    "mean/all" = pair(svymean(~y, design)), "total/all" = pair(svytotal(~y, design)),
    "share=high/all" = pair(svymean(~high, design)), "total=high/all" = pair(svytotal(~high, design)),
    "mean/sex=m" = pair(svymean(~y, subset(design, sex == "m"))),
    "total/sex=m" = pair(svytotal(~y, subset(design, sex == "m"))),
    difference = pair(svycontrast(by, c(-1, 1)))
  )
}
supplied <- function(columns, ...) svrepdesign(data = d, weights = ~w, repweights = columns, combined.weights = TRUE, ...)
zones <- function(side) sapply(1:6, function(z) d$w * ifelse(d$stratum == z, 2 * (d$half == side), 1))
lonely <- function(how) {
  old <- options(survey.lonely.psu = how)
  on.exit(options(old))
  everything(svydesign(~lone, strata = ~stratum, weights = ~w, data = d, nest = TRUE))
}

# Regions that reach only some of the strata, and one of the two lonely PSUs.
d$region <- ifelse(d$stratum %in% c(1, 3) | d$school == 41, "north", "south")
in_north <- function(design) {
  north <- subset(design, region == "north")
  c(SE(svymean(~y, north)), SE(svytotal(~y, north)))
}
lonely_north <- function(how) {
  old <- options(survey.lonely.psu = how)
  on.exit(options(old))
  in_north(svydesign(~lone, strata = ~stratum, weights = ~w, data = d, nest = TRUE))
}

paired <- svydesign(~half, strata = ~stratum, weights = ~w, data = d, nest = TRUE)
full <- svydesign(~psu, strata = ~stratum, weights = ~w, data = d, nest = TRUE)
finite <- svydesign(~psu, strata = ~stratum, weights = ~w, fpc = ~psus, data = d, nest = TRUE)
jkn <- as.svrepdesign(full, "JKn")
sexes <- data.frame(sex = c("f", "m"), Freq = c(2600, 2400))
ages <- data.frame(age = 1:3, Freq = c(1000, 1500, 2500))

# Non-response cells, applied by hand to the weights of the sample and of each replicate.
responded <- !is.na(d$partial)
adjusted <- function(w) w * responded * ave(w, d$age, FUN = sum) / ave(w * responded, d$age, FUN = sum)
cells <- svrepdesign(
  data = d, weights = adjusted(d$w), repweights = apply(weights(jkn, "analysis"), 2, adjusted),
  type = "other", scale = 1, rscales = jkn$rscales, combined.weights = TRUE
)
variance <- svyvar(~y, full)
pvs <- sapply(list(~pv1, ~pv2, ~pv3), function(v) pair(svymean(v, full)))
share <- svyciprop(~high, full, method = "xlogit")

quantiles <- function(design) {
  own <- function(part) unname(svyquantile(~y, part, c(0.25, 0.5, 0.8), df = degf(part))$y)
  list(all = own(design), "sex=m" = own(subset(design, sex == "m")))
}

values <- list(
  quantiles = list(
    weights = quantiles(svydesign(~1, weights = ~w, data = d)), finite = quantiles(finite),
    fay = quantiles(supplied(fay, type = "Fay", rho = 0.5)), poststratified = quantiles(postStratify(full, ~age, ages))
  ),
  designs = list(
    weights = everything(svydesign(~1, weights = ~w, data = d)),
    full = everything(full),
    finite = everything(finite),
    fpc_alone = everything(svydesign(~psu, strata = ~stratum, fpc = ~psus, data = d, nest = TRUE)),
    adjust = lonely("adjust"), average = lonely("average"), certainty = lonely("certainty"),
    jk1 = everything(as.svrepdesign(svydesign(~school, weights = ~w, data = d), "JK1")),
    jkn = everything(as.svrepdesign(finite, "JKn")),
    fay = everything(supplied(fay, type = "Fay", rho = 0.5)),
    sdr = everything(supplied(fay, type = "successive-difference")),
    bootstrap = everything(supplied(fay, type = "bootstrap")),
    scaled = everything(supplied(fay, type = "other", scale = 1, rscales = (1:8) / 10)),
    jk2 = everything(supplied(zones(1), type = "other", scale = 1, rscales = 1)),
    jk2_full = everything(supplied(cbind(zones(1), zones(0)), type = "other", scale = 0.5, rscales = 1)),
    poststratified = everything(postStratify(full, ~age, ages)),
    raked = everything(rake(jkn, list(~sex, ~age), list(sexes, ages), control = list(maxit = 200, epsilon = 1e-11))),
    cells = everything(cells)
  ),
  north = list(adjust = lonely_north("adjust"), average = lonely_north("average"), certainty = lonely_north("certainty")),
  north_df = degf(subset(supplied(cbind(zones(1), zones(0)), type = "other", scale = 0.5, rscales = 1), region == "north")),
  brr_total = pair(svytotal(~y, as.svrepdesign(paired, "BRR"))),
  blanks = pair(svymean(~partial, full, na.rm = TRUE)),
  sd = unname(c(sqrt(coef(variance)), SE(variance) / (2 * sqrt(coef(variance))))),
  design_effect = unname(deff(svymean(~y, full, deff = "replace"))),
  mean_limits = as.numeric(confint(svymean(~y, full), df = degf(full))),
  share_limits = as.numeric(confint(share)),
  pooled = c(mean(pvs[1, ]), sqrt(mean(pvs[2, ]^2) + (1 + 1 / 3) * var(pvs[1, ]))),
  propensities = unname(fitted(glm(responded ~ age + sex + w, binomial, d))[1:5]),
  survey = as.character(packageVersion("survey"))
)
writeLines(jsonlite::toJSON(values, digits = 10, pretty = TRUE, auto_unbox = TRUE), "values.json")
