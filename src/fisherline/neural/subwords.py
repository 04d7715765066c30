"""One language's text to SentencePiece's numbered pieces, and back."""

import io
import itertools
import math
import unicodedata
from collections.abc import Sequence

import numpy as np
from sentencepiece import SentencePieceProcessor, SentencePieceTrainer

from fisherline.arrays import Array
from fisherline.language.sentence_model import END, MARKERS, START, UNKNOWN
from fisherline.neural.batches import Sequences
from fisherline.rows.threads import thread_count
from fisherline.text.strings import bounds_of

_ENOUGH_SENTENCES = 200_000
_MOST_PIECES = 16_000


def tidied(sentence: str) -> str:
    """SentencePiece's own normalising is off, since it would turn Chinese punctuation into ASCII."""
    return unicodedata.normalize("NFC", " ".join(sentence.split())).encode(errors="replace").decode()


class Subwords:
    """Takes sentences that are `tidied`."""

    def __init__(self, model: bytes) -> None:
        self.processor = SentencePieceProcessor(model_proto=model)

    @classmethod
    def fit(cls, sentences: Sequence[str], size: int | None) -> "Subwords":
        """Byte-pair merges on top of the alphabet. By default their number grows as the root of the text's size."""
        sample = sentences[:: math.ceil(len(sentences) / _ENOUGH_SENTENCES)]
        alphabet = len(set().union(*sample)) + len(MARKERS) + 1
        usual = min(_MOST_PIECES, alphabet + round(2.5 * math.sqrt(sum(map(len, sample)))))
        model = io.BytesIO()
        SentencePieceTrainer.train(
            sentence_iterator=iter(sample),
            model_writer=model,
            model_type="bpe",
            vocab_size=max(alphabet, size or usual),
            hard_vocab_limit=False,
            character_coverage=1.0,
            normalization_rule_name="identity",
            bos_id=START,
            eos_id=END,
            unk_id=UNKNOWN,
            max_sentence_length=1 << 16,
            num_threads=1,
            minloglevel=2,
        )
        return cls(model.getvalue())

    def __len__(self) -> int:
        return len(self.processor)

    def encode(self, sentences: list[str], opened: bool = False) -> Sequences:
        """Each ends in </s>, and if `opened` starts with <s>."""
        lists = self.processor.encode(sentences, add_bos=opened, add_eos=True, num_threads=thread_count())
        return Sequences.of(np.fromiter(itertools.chain.from_iterable(lists), np.int32), bounds_of([*map(len, lists)]))

    def decode(self, ids: list[int]) -> str:
        return self.processor.decode(ids)

    def pieces(self, sentence: str) -> list[str]:
        """As `encode` cuts it, with an unknown character as it is written."""
        return [*self.processor.encode(sentence, out_type=str), MARKERS[END]]

    def to_array(self) -> Array:
        return np.frombuffer(self.processor.serialized_model_proto(), np.uint8)

    @classmethod
    def from_array(cls, array: Array) -> "Subwords":
        try:
            subwords = cls(array.tobytes())
            found = subwords.processor
            if (found.bos_id(), found.eos_id(), found.unk_id()) == (START, END, UNKNOWN):
                return subwords
        except RuntimeError as error:
            raise ValueError("the subwords cannot be read") from error
        raise ValueError("the subwords lack their markers")
