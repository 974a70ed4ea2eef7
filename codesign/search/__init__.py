"""The Optuna study, the Pareto front and the run folder."""
