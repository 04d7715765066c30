"""Each model as a choice of summary or loss, solver and rule. Nothing here imports scikit-learn on loading."""
