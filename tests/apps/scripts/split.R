# Spends three quarters of its CPU time in heavy, and the rest in light, which lapply calls FUN.
cpu_s <- function() proc.time()[["user.self"]]
heavy <- function(until) while (cpu_s() < until) for (i in 1:200000) x <- i * 2
light <- function(until) while (cpu_s() < until) for (i in 1:200000) x <- i * 2
work <- function(seconds) {
  for (turn in 1:2) {
    heavy(cpu_s() + 0.375 * seconds)
    lapply(cpu_s() + 0.125 * seconds, light)
  }
}
work(as.numeric(commandArgs(trailingOnly = TRUE)[1]))
