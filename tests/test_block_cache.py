import weakref

import numpy as np

from fisherline.rows.source import NOTHING, Block
from fisherline.sources.cache import BlockCache


def test_a_sample_does_not_keep_its_block_mapped():
    X = np.arange(20.0).reshape(10, 2)
    cache = BlockCache()
    cache.add(Block(X, np.zeros(10, np.int32), NOTHING, NOTHING))
    block = cache[0]
    mapping = weakref.ref(block.X.base)
    sample = block.take(np.array([1, 3]))
    del block
    assert mapping() is None
    np.testing.assert_array_equal(sample.X, X[[1, 3]])
