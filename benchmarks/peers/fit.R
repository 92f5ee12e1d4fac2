# The R peers. benchmarks/peer.py describes the exchange.

arguments <- commandArgs(trailingOnly = TRUE)
name <- arguments[1]
package <- c(cv.glmnet = "glmnet", lm = "stats", rq = "quantreg")[[name]]
if (!requireNamespace(package, quietly = TRUE)) quit(status = 3)

read_doubles <- function(file) {
  path <- file.path(arguments[2], file)
  readBin(path, "double", file.size(path) / 8)
}
y <- read_doubles("y")
x <- matrix(read_doubles("x"), nrow = length(y))
lambdas <- read_doubles("lambdas")

if (name == "lm") {
  fit <- function() summary(lm(y ~ x))
  answer <- function(model) c(0, model$coefficients[, "Estimate"])
} else if (name == "rq") {
  x <- cbind(1, x)
  fit <- function() quantreg::rq.fit(x, y, tau = 0.5, method = "fn")
  answer <- function(model) c(0, model$coefficients)
} else {
  family <- c(squared = "gaussian", logistic = "binomial")[[arguments[3]]]
  fold <- (seq_along(y) - 1) %% as.integer(arguments[5]) + 1
  fit <- function() {
    glmnet::cv.glmnet(x, y, family = family, alpha = as.numeric(arguments[4]), lambda = lambdas, foldid = fold)
  }
  answer <- function(model) c(model$lambda.min, as.numeric(coef(model, s = "lambda.min")))
}

cat(sprintf("R %s (%s); %s %s\n", getRversion(), basename(extSoftVersion()[["BLAS"]]), package, packageVersion(package)))
requests <- file("stdin", "r")
while (length(readLines(requests, 1))) {
  seconds <- system.time(model <- fit())[["elapsed"]]
  cat(sprintf("%.17g", c(seconds, answer(model))), "\n")
  flush(stdout())
}
