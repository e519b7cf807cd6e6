#!/usr/bin/env Rscript
# A reducer, and a combiner: the sum of each key's values. It holds one block of lines at a time.
input <- file("stdin", "r")
show <- function(sums) cat(sprintf("%s\t%.0f\n", names(sums), sums), sep = "")
open <- numeric()
repeat {
  block <- scan(input, list("", 0), sep = "\t", quote = "", na.strings = character(), nmax = 100000, quiet = TRUE)
  if (length(block[[1]]) == 0) break
  sums <- rowsum(c(open, block[[2]]), c(names(open), block[[1]]), reorder = FALSE)
  sums <- setNames(sums[, 1], rownames(sums))
  show(head(sums, -1))
  open <- tail(sums, 1) # The next block may go on with this key.
}
show(open)
