# Rscript hdp.R FOLDER DRAWS PEER: four chains of hdp_mixture on a standardised column.
# PEER is nimble or jags. Neither can hold the model's Dirichlets, whose draws underflow, so each
# gamma variable is written as Gamma(shape + 1) exp(-Exponential(1) / shape).
arguments <- commandArgs(TRUE)
setwd(arguments[1])
draws <- as.integer(arguments[2])
warmup <- draws %/% 5
rows <- as.matrix(read.csv("rows.csv", header = FALSE))
probes <- as.matrix(read.csv("probes.csv", header = FALSE))
N <- nrow(rows)
J <- max(rows[, 2])
K <- 30
cpu <- function(time) sum(time[-3])

code <- "{
  gamma ~ dgamma(2, 1)
  alpha ~ dgamma(2, 0.2)
  for (k in 1:K) {
    g0[k] ~ dgamma(gamma / K + 1, 1)
    e0[k] ~ dexp(1)
    mass0[k] <- g0[k] * exp(-min(e0[k] * K / gamma, 600))
    shape[k] <- alpha * mass0[k] / total + 1e-100
    precision[k] ~ dgamma(2, 0.25)
    mu[k] ~ dnorm(0, 0.1 * precision[k])
  }
  total <- sum(mass0[1:K])
  for (j in 1:J) {
    for (k in 1:K) {
      g[j, k] ~ dgamma(shape[k] + 1, 1)
      e[j, k] ~ dexp(1)
      mass[j, k] <- g[j, k] * exp(-min(e[j, k] / shape[k], 600))
    }
    pi[j, 1:K] <- mass[j, 1:K] / sum(mass[j, 1:K])
  }
  for (i in 1:N) {
    label[i] ~ dcat(pi[group[i], 1:K])
    y[i] ~ dnorm(mu[label[i]], precision[label[i]])
  }
}"

start <- function(used) {
  list(
    gamma = 2, alpha = 10, g0 = rep(1, K), e0 = ifelse(1:K <= used, 0.01, 0.8),
    mu = rnorm(K) * (used > 1), precision = rep(if (used > 1) 10 else 1, K),
    label = sample(used, N, TRUE), g = matrix(1, J, K), e = matrix(0.5, J, K)
  )
}
set.seed(1)
starts <- lapply(c(1, 12, 1, 12), start)
constants <- list(N = N, J = J, K = K, group = rows[, 2])
watched <- c("alpha", "gamma", "label", "mu", "pi", "precision")

if (arguments[3] == "nimble") {
  suppressMessages(library(nimble))
  nimbleOptions(verbose = FALSE, MCMCprogressBar = FALSE)
  compiling <- system.time({
    model <- nimbleModel(str2lang(code), constants, list(y = rows[, 1]), starts[[2]], calculate = FALSE)
    mcmc <- buildMCMC(configureMCMC(model, monitors = watched, print = FALSE))
    compileNimble(model)
    compiled <- compileNimble(mcmc, project = model)
  })
  sampling <- system.time(
    chains <- runMCMC(compiled, draws + warmup, warmup, nchains = 4, inits = starts, setSeed = 1:4)
  )
} else {
  suppressMessages(library(rjags))
  seeded <- Map(function(s, i) c(s, .RNG.name = "base::Mersenne-Twister", .RNG.seed = i), starts, 1:4)
  compiling <- system.time(
    model <- jags.model(textConnection(paste("model", code)), c(constants, list(y = rows[, 1])),
                        seeded, n.chains = 4, n.adapt = 0, quiet = TRUE)
  )
  sampling <- system.time({
    adapt(model, warmup, end.adaptation = TRUE, progress.bar = "none")
    chains <- coda.samples(model, watched, draws, progress.bar = "none")
  })
}

kept <- do.call(rbind, lapply(chains, as.matrix))
part <- function(name) kept[, startsWith(colnames(kept), paste0(name, "[")), drop = FALSE]
density <- apply(probes, 1, function(probe) {
  own <- part("pi")[, probe[2] + J * (0:(K - 1))]
  rowSums(own * dnorm(probe[1], part("mu"), part("precision")^-0.5))
})
clusters <- apply(part("label"), 1, function(labels) length(unique(labels)))
table <- cbind(density, kept[, c("alpha", "gamma")], clusters)
write.table(table, "draws.csv", sep = ",", row.names = FALSE, col.names = FALSE)
writeLines(as.character(c(cpu(sampling), cpu(compiling))), "seconds.txt")
