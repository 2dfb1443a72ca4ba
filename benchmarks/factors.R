# bep_pfa in JAGS. Prints the CPU seconds of some sweeps.
# Rscript factors.R COUNTS.csv FEATURES SWEEPS
suppressMessages(library(rjags))
given <- commandArgs(trailingOnly = TRUE)
x <- as.matrix(read.csv(given[1], header = FALSE))
features <- as.integer(given[2])

code <- "model {
  alpha ~ dgamma(2, 1)
  rate ~ dgamma(2, level / 2)
  for (k in 1:K) {
    share[k] ~ dbeta(alpha / K, 1)
    for (n in 1:N) { z[n, k] ~ dbern(share[k]) }
    for (d in 1:D) { loadings[k, d] ~ dgamma(1, rate) }
  }
  for (d in 1:D) {
    bias[d] ~ dgamma(1, 4 / level)
    for (n in 1:N) { x[n, d] ~ dpois(bias[d] + inprod(z[n, ], loadings[, d])) }
  }
}"
data <- list(x = x, N = nrow(x), D = ncol(x), K = features, level = mean(x))
set.seed(1)
start <- list(
  z = matrix(rbinom(nrow(x) * features, 1, 0.25), nrow(x)), share = rep(0.25, features),
  .RNG.name = "base::Mersenne-Twister", .RNG.seed = 1
)
model <- jags.model(textConnection(code), data, start, n.adapt = 0, quiet = TRUE)
invisible(adapt(model, 1, end.adaptation = TRUE, progress.bar = "none"))
used <- system.time(update(model, as.integer(given[3]), progress.bar = "none"))
cat(used[["user.self"]] + used[["sys.self"]])
