# Simulates answers.csv and ratings.csv, and writes TAM's and mirt's results to peers.json. Run it in this folder.
suppressMessages({library(TAM); library(mirt)})
set.seed(2027)
answer <- function(theta, steps) {
  logits <- cbind(0, matrix(t(apply(outer(theta, steps, "-"), 1, cumsum)), length(theta)))
  apply(exp(logits), 1, function(weights) sample(length(weights), 1, prob = weights)) - 1
}
n <- 400
x <- round(rnorm(n), 2)
theta <- rnorm(n, .5 * x, 1.1)
steps <- list(c(-1, 0, 1), c(-.5, .8, .6), c(-1.5, -.3, .5), c(0, .5, 1.5), .4, -.7, c(-.4, .9))
answers <- setNames(as.data.frame(sapply(steps, function(own) answer(theta, own))), paste0("q", 1:7))
answers[, 2:7][matrix(runif(n * 6), n) < .1] <- NA
weight <- round(runif(n, .3, 3), 2)
write.csv(cbind(answers, x, weight), "answers.csv", row.names = FALSE, na = "", quote = FALSE)

person <- rep(1:150, each = 2)
rater <- c(replicate(150, sample(5, 2)))
location <- rnorm(150)[person] - c(-.6, -.2, 0, .3, .5)[rater]
ratings <- setNames(as.data.frame(sapply(steps[1:3], function(own) answer(location, own))), paste0("q", 1:3))
write.csv(cbind(person, rater, ratings), "ratings.csv", row.names = FALSE, quote = FALSE)

control <- list(nodes = seq(-9, 9, length.out = 121), conv = 1e-7, convD = 1e-7, convM = 1e-7, maxiter = 5000, progress = FALSE)
of_tam <- function(fit) list(loglik = -fit$deviance / 2, variance = fit$variance[1], steps = fit$xsi$xsi)
pcm <- tam.mml(answers, control = control)
measures <- function(warm) tam.wle(pcm, WLE = warm, progress = FALSE, convM = 1e-8, Msteps = 100)[1:40, ]
regression <- tam.mml(answers, Y = cbind(x - mean(x)), control = control)
facets <- tam.mml.mfr(
  ratings, facets = data.frame(rater), pid = person, formulaA = ~ item + item:step + rater, control = control, verbose = FALSE
)
of_mirt <- function(type) {
  fit <- mirt(answers, 1, type, SE = TRUE, quadpts = 121, TOL = 1e-7, verbose = FALSE, technical = list(theta_lim = c(-8, 8), NCYCLES = 5000))
  slopes <- sapply(coef(fit, printSE = TRUE)[1:7], function(item) item[, "a1"])
  list(loglik = extract.mirt(fit, "logLik"), slopes = unname(slopes[1, ]), slope_errors = unname(slopes[2, ]))
}
jsonlite::write_json(list(
  versions = list(TAM = as.character(packageVersion("TAM")), mirt = as.character(packageVersion("mirt"))),
  pcm = c(of_tam(pcm), list(ml = measures(FALSE)$theta, ml_se = measures(FALSE)$error, wle = measures(TRUE)$theta, eap = pcm$person$EAP[1:40])),
  weighted = of_tam(tam.mml(answers, pweights = weight, control = control)),
  regression = c(of_tam(regression), list(coefficient = regression$beta[2])),
  rsm = of_tam(tam.mml(answers[1:4], irtmodel = "RSM", control = control))[1:2],
  facets = list(loglik = -facets$deviance / 2, raters = subset(facets$xsi.facets, facet == "rater")$xsi),
  gpcm = of_mirt("gpcm"),
  grm = of_mirt("graded")
), "peers.json", auto_unbox = TRUE, digits = 8, pretty = TRUE)
