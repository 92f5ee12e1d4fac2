# Writes lme4's InstEval to a file. Given a formula too, fits it, and prints the version, seconds, estimates and errors.

if (!requireNamespace("lme4", quietly = TRUE)) quit(status = 3)
arguments <- commandArgs(trailingOnly = TRUE)
ratings <- lme4::InstEval[c("y", "service", "s", "d")]

if (length(arguments) == 1) {
  write.csv(ratings, arguments[1], row.names = FALSE, quote = FALSE)
  cat("{}")
} else {
  seconds <- system.time(model <- lme4::lmer(as.formula(arguments[2]), ratings))[["elapsed"]]
  figures <- coef(summary(model))
  as_list <- function(values) paste(sprintf("%.17g", values), collapse = ", ")
  cat(sprintf(
    '{"version": "lme4 %s", "seconds": %f, "estimates": [%s], "errors": [%s]}',
    packageVersion("lme4"), seconds, as_list(figures[, "Estimate"]), as_list(figures[, "Std. Error"])
  ))
}
