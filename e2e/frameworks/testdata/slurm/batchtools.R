# Maps a function with batchtools' own template for Slurm: some jobs by themselves, and the others as an array.
library(batchtools)
options(batchtools.verbose = FALSE, batchtools.progress = FALSE)
registry <- makeRegistry("registry", seed = 1)
slurm <- commandArgs(TRUE) == "slurm"
if (slurm) {
  registry$cluster.functions <- makeClusterFunctionsSlurm("slurm-simple")
}
ids <- batchMap(function(n) sum(sample(100, n)), n = 1:5)
ids$chunk <- c(1, 2, 3, 3, 3)
resources <- list(walltime = 600, ncpus = 1, memory = 512)
submitJobs(ids[1:2], resources)
submitJobs(ids[3:5], c(resources, chunks.as.arrayjobs = slurm))
stopifnot(waitForJobs(sleep = 1))
cat(unlist(reduceResultsList()), "\n")
