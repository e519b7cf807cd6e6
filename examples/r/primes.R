# Counts the primes in eight ranges. It runs alike with `Rscript primes.R` and on Rung.
library(parallel)

count <- function(from) sum(vapply(from + 0:4999, function(n) all(n %% 2:floor(sqrt(n)) != 0), TRUE))
cluster <- makeCluster(3)
print(unlist(parLapply(cluster, 1:8 * 5000, count)))
stopCluster(cluster)
