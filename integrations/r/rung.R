# Runs an R program that uses the parallel package on a gang:
#
#   rung run --gang --leader --count 5 --ports 1 --file rung.R --file program.R -- Rscript rung.R program.R
#
# Task 0 runs the program, in which makeCluster() gives the other tasks. R's own socket clusters admit whoever
# connects first, so here each side begins by showing its half of the job's secret.
local({
  peers <- strsplit(Sys.getenv("RUNG_PEERS"), ",", fixed = TRUE)[[1]]
  program <- commandArgs(trailingOnly = TRUE)
  if (length(peers) < 2 || Sys.getenv("RUNG_PORT") == "" || length(program) == 0) {
    stop("run `Rscript rung.R PROGRAM` with --gang --leader --ports 1 and a --count of at least 2", call. = FALSE)
  }
  host <- sub(":[0-9]+$", "", peers[1])
  port <- as.integer(sub(".*:", "", peers[1]))
  halves <- matrix(charToRaw(Sys.getenv("RUNG_SECRET")), ncol = 2, dimnames = list(NULL, c("worker", "leader")))
  patience <- 120
  month <- 30 * 24 * 60 * 60

  show <- function(link, side) writeBin(halves[, side], link)
  proves <- function(link, side) identical(readBin(link, "raw", nrow(halves)), halves[, side])
  as_node <- function(link, rank) structure(list(con = link, host = host, rank = rank), class = "SOCKnode")

  work <- function() {
    deadline <- Sys.time() + patience
    connect <- function() socketConnection(host, port, blocking = TRUE, open = "a+b", timeout = month, options = "no-delay")
    while (is.null(link <- tryCatch(suppressWarnings(connect()), error = function(e) NULL))) {
      if (Sys.time() > deadline) stop("cannot reach task 0 at ", peers[1], call. = FALSE)
      Sys.sleep(0.02)
    }
    show(link, "worker")
    if (!proves(link, "leader")) stop("what listens at ", peers[1], " is not task 0", call. = FALSE)
    # The link breaks when the program ends without stopCluster(). If it failed, task 0 says so.
    tryCatch(parallel:::workLoop(as_node(link, 0)), error = function(e) NULL)
    quit("no")
  }

  gather <- function() {
    server <- serverSocket(port)
    on.exit(close(server))
    nodes <- list()
    while (length(nodes) < length(peers) - 1) {
      link <- socketAccept(server, blocking = TRUE, open = "a+b", timeout = patience, options = "no-delay")
      socketTimeout(link, 5)
      if (proves(link, "worker")) {
        show(link, "leader")
        socketTimeout(link, month)
        nodes[[length(nodes) + 1]] <- as_node(link, length(nodes) + 1)
      } else {
        close(link)
      }
    }
    structure(nodes, class = c("rungCluster", "SOCKcluster", "cluster"))
  }

  if (Sys.getenv("RUNG_INDEX") != "0") work()
  cluster <- gather()
  parallel::setDefaultCluster(cluster)
  # makeCluster() calls this, from any package. The workers last as long as the program, so it may make a cluster many times.
  package <- asNamespace("parallel")
  unlockBinding("makePSOCKcluster", package)
  package$makePSOCKcluster <- function(...) cluster
  registerS3method("stopCluster", "rungCluster", function(cl) invisible(), package)
  assign("commandArgs", envir = globalenv(), function(trailingOnly = FALSE) {
    if (trailingOnly) program[-1] else c("R", paste0("--file=", program[1]), "--args", program[-1])
  })
  source(program[1], print.eval = TRUE)
})
