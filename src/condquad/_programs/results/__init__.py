"""The one reader of what a program wrote. docs/solvers.md states its four layouts."""
