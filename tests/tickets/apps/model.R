# model.R TICKET [healthy]
arguments <- commandArgs(TRUE)
is_healthy <- length(arguments) > 1
values <- runif(1e5)
for_seconds <- function(seconds, step) {
  end <- proc.time()[["user.self"]] + seconds
  while (proc.time()[["user.self"]] < end) step()
}
add_up <- function() {
  total <- 0
  for (value in values) total <- total + value
  total
}
# Compiled code in the stats package.
smooth_all <- function(seconds) for_seconds(seconds, function() lowess(values[1:20000], f = 0.5))
await_results <- function() Sys.sleep(if (is_healthy) 0.05 else 1.5)

invisible(switch(arguments[1],
  loop = if (is_healthy) smooth_all(1.4) else for_seconds(1.4, add_up),
  sleep = {
    await_results()
    smooth_all(0.6)
  },
  pool = parallel::mclapply(if (is_healthy) c(1, 1) else c(2, 0.2), smooth_all, mc.cores = 2)
))
