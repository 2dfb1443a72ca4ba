# Rscript bnpmix.R FOLDER DRAWS METHOD: four chains of BNPmix on FOLDER's rows.csv.
suppressMessages(library(BNPmix))
arguments <- commandArgs(TRUE)
setwd(arguments[1])
draws <- as.integer(arguments[2])
rows <- drop(as.matrix(read.csv("rows.csv", header = FALSE)))
probes <- drop(as.matrix(read.csv("probes.csv", header = FALSE)))
width <- NCOL(rows)
prior <- list(strength = 1, discount = 0, m0 = rep(0, width), k0 = 0.1)
prior <- c(prior, if (width == 1) list(a0 = 2, b0 = 0.2) else list(n0 = width + 3, Sigma0 = diag(0.4, width)))
mcmc <- list(niter = draws + draws %/% 10, nburn = draws %/% 10, method = arguments[3], hyper = FALSE, print_message = FALSE)

seconds <- 0
kept <- NULL
for (chain in 1:4) {
  set.seed(chain)
  time <- system.time(fit <- PYdensity(unname(rows), mcmc, prior, list(grid = unname(probes))))
  seconds <- seconds + time[["user.self"]] + time[["sys.self"]]
  kept <- rbind(kept, cbind(fit$density, apply(fit$clust, 1, function(labels) length(unique(labels)))))
}
write.table(kept, "draws.csv", sep = ",", row.names = FALSE, col.names = FALSE)
writeLines(as.character(c(seconds, 0)), "seconds.txt")
