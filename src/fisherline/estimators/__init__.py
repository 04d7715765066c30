"""The models under scikit-learn's protocol."""
