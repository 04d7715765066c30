"""A page that shows a model's topics. It has no scripts and fetches nothing."""

import os
from typing import TYPE_CHECKING, Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from fisherline.analysis.text_table import printable
from fisherline.language.word_reader import items_of
from fisherline.store.atomic import atomic_output

if TYPE_CHECKING:
    from fisherline.language.topics.model import TopicModel

_WORDS, _DISTINCTIVE, _QUOTED, _QUOTE_LENGTH = 12, 8, 3, 240
_NAMES = {
    "lda": "Latent Dirichlet allocation",
    "plsa": "Probabilistic latent semantic analysis",
    "lsa": "Latent semantic analysis",
}


def topics_page(model: "TopicModel", path: str | os.PathLike[str] | None, documents: Any) -> str:
    ranked, is_lsa = model._ranked(_WORDS), model.method_ == "lsa"
    weights, words = model.components_, model.vocabulary_.words
    quotes = [[]] * len(ranked) if documents is None else _typical(model, list(items_of(documents)))
    if is_lsa:
        others = [words[[j for j in np.argsort(row)[:_DISTINCTIVE] if row[j] < 0]].tolist() for row in weights]
    else:
        others = model.top_words(_DISTINCTIVE, relevance=0.3)
    topics = [
        {
            "share": model.shares_[k],
            "coherence": model.coherence_[k],
            "words": [(printable(words[j]), weights[k, j], weights[k, j] / (weights[k].max() or 1)) for j in row],
            "others": list(map(printable, others[k])),
            "quotes": quotes[k],
        }
        for k, row in enumerate(ranked)
    ]
    environment = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    text = environment.get_template("page.html").render(
        method=_NAMES[model.method_], is_lsa=is_lsa, n_documents=model.n_documents_, n_words=len(words), topics=topics
    )
    if path is not None:
        with atomic_output(path) as stream:
            stream.write(text.encode())
    return text


def _typical(model: "TopicModel", documents: list[Any]) -> list[list[str]]:
    """For each topic, the openings of the documents that have most of it, among those in which it leads."""
    matrix = model._read(documents).matrix
    shares = model._placed(matrix)
    leading = np.where(np.diff(matrix.indptr) > 0, shares.argmax(axis=1), -1)
    quotes = []
    for topic, column in enumerate(shares.T):
        rows = np.flatnonzero(leading == topic)
        best = (documents[row] for row in rows[np.argsort(-column[rows], kind="stable")[: 10 * _QUOTED]])
        quotes.append(list(dict.fromkeys(map(_opening, best)))[:_QUOTED])
    return quotes


def _opening(document: Any) -> str:
    text = " ".join(document.split() if isinstance(document, str) else document)
    return printable(text[:_QUOTE_LENGTH]) + "…" * (len(text) > _QUOTE_LENGTH)
