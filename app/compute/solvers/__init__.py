"""One solver a file; each turns a Problem and a list of penalty strengths into a Path."""
