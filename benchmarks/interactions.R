# gene_environment in JAGS, under strong heredity, with its glm samplers.
# Arguments: a folder with the design's files, and the draws a chain.
suppressMessages(library(rjags))
load.module("glm", quiet = TRUE)
arguments <- commandArgs(TRUE)
files <- c("y", "given", "x", "products", "owner", "pairs", "pair", "kind")
data <- sapply(files, function(name) as.matrix(read.table(file.path(arguments[1], name))))
for (name in c("y", "owner", "pair", "kind")) data[[name]] <- drop(data[[name]])
draws <- as.integer(arguments[2])
code <- "model {
  main_chance ~ dbeta(1, 4)
  for (k in 1:2) { pair_chance[k] ~ dbeta(1, 9) }
  for (j in 1:max(owner)) { main[j] ~ dbern(main_chance) }
  for (k in 1:length(kind)) {
    wanted[k] ~ dbern(pair_chance[kind[k]])
    on[k] <- wanted[k] * main[pairs[k, 1]] * main[pairs[k, 2]]
  }
  intercept ~ dnorm(0, 1 / 25)
  for (k in 1:length(given[1, ])) { slopes[k] ~ dnorm(0, 1 / 6.25) }
  for (k in 1:length(owner)) { b[k] ~ dnorm(0, 4); effects[k] <- b[k] * main[owner[k]] }
  for (k in 1:length(pair)) { d[k] ~ dnorm(0, 1 / 0.1225); joint[k] <- d[k] * on[pair[k]] }
  for (i in 1:length(y)) {
    y[i] ~ dbern(p[i])
    logit(p[i]) <- intercept + inprod(given[i, ], slopes) + inprod(x[i, ], effects) +
      inprod(products[i, ], joint)
  }
  judged[1] <- intercept
  judged[2] <- effects[1]
  judged[3] <- sum(main)
  judged[4] <- sum(on)
}"
inits <- lapply(1:4, function(i) list(.RNG.name = "base::Mersenne-Twister", .RNG.seed = i))
cpu <- function(call) sum(system.time(call)[1:2])
compiling <- cpu(model <- jags.model(textConnection(code), data, inits, 4, 0, quiet = TRUE))
seconds <- cpu({
  adapt(model, 0, end.adaptation = TRUE, progress.bar = "none")
  update(model, draws %/% 5, progress.bar = "none")
  kept <- coda.samples(model, "judged", draws, progress.bar = "none")
})
write.table(as.matrix(kept), file.path(arguments[1], "draws"), row.names = FALSE, col.names = FALSE)
cat(seconds, compiling)
