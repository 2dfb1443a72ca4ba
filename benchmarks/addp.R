# Rscript addp.R FOLDER DRAWS: four chains of addp in NIMBLE, on standardised times.
# The curves get elliptical slice sampling, and the rest NIMBLE's own choices.
suppressMessages(library(nimble))
nimbleOptions(verbose = FALSE, MCMCprogressBar = FALSE)
arguments <- commandArgs(TRUE)
setwd(arguments[1])
draws <- as.integer(arguments[2])
rows <- read.csv("rows.csv", header = FALSE, col.names = c("x", "age", "gender", "group"))
ages <- min(rows$age):max(rows$age)
J <- length(ages)
R <- max(rows$group) + 1
K <- 30
cpu <- function(time) sum(time[-3])

code <- nimbleCode({
  alpha ~ dgamma(2, 2)
  for (k in 1:(K - 1)) v[k] ~ dbeta(1, alpha)
  w[1:K] <- stick_breaking(v[1:(K - 1)])
  for (k in 1:K) mu[k] ~ dnorm(0, sd = 2)
  variance ~ dinvgamma(2, 0.1)
  for (c in 1:2) {
    height[c] ~ T(dnorm(0, sd = heights[c]), 0, )
    length[c] ~ dlnorm(usual, sdlog = 0.5)
    root[1:J, 1:J, c] <- chol(height[c]^2 * exp(-gaps[1:J, 1:J] / length[c]^2) + nugget[1:J, 1:J])
    curve[1:J, c] ~ dmnorm(zeros[1:J], cholesky = root[1:J, 1:J, c], prec_param = 0)
  }
  delta ~ dnorm(0, 1)
  rho_sd ~ T(dnorm(0, sd = 0.3), 0, )
  for (r in 1:R) rho[r] ~ dnorm(0, sd = rho_sd)
  for (i in 1:n) {
    label[i] ~ dcat(w[1:K])
    x[i] ~ dnorm(mu[label[i]] + curve[a[i], 1] + g[i] * (delta + curve[a[i], 2]) + rho[race[i]],
                 var = variance)
  }
})
constants <- list(
  n = nrow(rows), J = J, R = R, K = K, a = rows$age - ages[1] + 1, g = rows$gender,
  race = rows$group + 1, heights = c(1, 0.2), usual = log((J - 1) / 4), zeros = rep(0, J),
  gaps = outer(ages, ages, "-")^2 / 2, nugget = diag(1e-4, J)
)
start <- function(many) {
  list(alpha = 1, v = rep(0.3, K - 1), mu = rnorm(K), variance = 1 / many, height = c(0.5, 0.1),
       length = c(15, 15), curve = matrix(0, J, 2), delta = 0, rho_sd = 0.1, rho = rep(0, R),
       label = sample(many, nrow(rows), TRUE))
}
compiling <- system.time({
  model <- nimbleModel(code, constants, list(x = rows$x), start(1))
  judged <- c("alpha", "variance", "height", "length", "rho_sd", "delta", "curve")
  plan <- configureMCMC(model, monitors = judged, print = FALSE)
  for (c in 1:2) plan$replaceSampler(target = sprintf("curve[1:%d, %d]", J, c), type = "ess")
  mcmc <- buildMCMC(plan)
  compileNimble(model)
  compiled <- compileNimble(mcmc, project = model)
})
sampling <- system.time(
  chains <- runMCMC(compiled, draws + draws %/% 4, draws %/% 4, nchains = 4,
                    inits = lapply(c(1, 12, 1, 12), start), setSeed = 1:4)
)

kept <- do.call(rbind, chains)
at <- function(age, c) kept[, sprintf("curve[%d, %d]", age - ages[1] + 1, c)]
kept <- cbind(at(60, 1) - at(30, 1), kept[, "delta"] + at(40, 2), kept[, c("variance", "alpha")])
write.table(kept, "draws.csv", sep = ",", row.names = FALSE, col.names = FALSE)
writeLines(as.character(c(cpu(sampling), cpu(compiling))), "seconds.txt")
