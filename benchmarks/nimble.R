# Rscript nimble.R FOLDER DRAWS: four chains of NIMBLE's Chinese restaurant sampler, on one column.
suppressMessages(library(nimble))
nimbleOptions(verbose = FALSE, MCMCprogressBar = FALSE)
arguments <- commandArgs(TRUE)
setwd(arguments[1])
draws <- as.integer(arguments[2])
y <- scan("rows.csv", quiet = TRUE)
probes <- scan("probes.csv", quiet = TRUE)
n <- length(y)
slots <- 30
cpu <- function(time) sum(time[-3])

code <- nimbleCode({
  label[1:n] ~ dCRP(1, size = n)
  for (k in 1:slots) {
    variance[k] ~ dinvgamma(2, 0.2)
    mu[k] ~ dnorm(0, var = variance[k] / 0.1)
  }
  for (i in 1:n) y[i] ~ dnorm(mu[label[i]], var = variance[label[i]])
})
start <- function(many) list(label = sample(many, n, TRUE), mu = rnorm(slots), variance = rep(0.5, slots))
compiling <- system.time({
  model <- nimbleModel(code, list(n = n, slots = slots), list(y = y), start(1))
  mcmc <- buildMCMC(configureMCMC(model, monitors = c("label", "mu", "variance"), print = FALSE))
  compileNimble(model)
  compiled <- compileNimble(mcmc, project = model)
})
sampling <- system.time(
  chains <- runMCMC(compiled, draws + draws %/% 10, draws %/% 10, nchains = 4,
                    inits = lapply(c(1, 12, 1, 12), start), setSeed = 1:4)
)

unseen <- dt(probes / sqrt(1.1), 4) / sqrt(1.1) # the prior predictive density
summarise <- function(draw) {
  sizes <- tabulate(draw[1:n], slots)
  mu <- draw[n + 1:slots]
  sd <- sqrt(draw[n + slots + 1:slots])
  c((sapply(probes, function(x) sum(sizes * dnorm(x, mu, sd))) + unseen) / (n + 1), sum(sizes > 0))
}
kept <- t(apply(do.call(rbind, chains), 1, summarise))
write.table(kept, "draws.csv", sep = ",", row.names = FALSE, col.names = FALSE)
writeLines(as.character(c(cpu(sampling), cpu(compiling))), "seconds.txt")
