"""The small data sets that scikit-learn ships, as tables to try the commands on."""

import polars as pl

from fisherline.errors import InputError

# name: (scikit-learn's loader, the name of the class column)
EXAMPLES = {
    "wine": ("load_wine", "cultivar"),
    "iris": ("load_iris", "species"),
    "breast-cancer": ("load_breast_cancer", "diagnosis"),
    "digits": ("load_digits", "digit"),
}


def example_table(name: str) -> pl.DataFrame:
    """The class is the last column."""
    if name not in EXAMPLES:
        raise InputError(f"There is no example {name!r}. Choose from {', '.join(EXAMPLES)}.")
    from sklearn import datasets

    loader, target = EXAMPLES[name]
    bunch = getattr(datasets, loader)()
    features = pl.DataFrame(bunch.data, [str(column) for column in bunch.feature_names], orient="row")
    return features.with_columns(pl.Series(target, bunch.target_names[bunch.target]))
