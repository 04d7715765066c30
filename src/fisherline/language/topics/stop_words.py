"""Words that say nothing of a document's subject."""

from typing import Any

import numpy as np

from fisherline.arrays import Array
from fisherline.errors import InputError
from fisherline.text.characters import DIGIT, LETTER, SYMBOL, kinds_for, normalize
from fisherline.text.strings import Strings, bounds_of
from fisherline.text.vocabulary import UNKNOWN, Vocabulary

_ENGLISH = """
a about above across after again against all almost along already also although always am among an and another any are
aren't around as at be became because become been before being below between both but by can can't cannot could
couldn't did didn't do does doesn't doing don't done down during each either else enough even ever every few for from
further get gets got had hadn't has hasn't have haven't having he he'd he'll he's her here here's hers herself him
himself his how however i i'd i'll i'm i've if in into is isn't it it's its itself just least less let's many may me
might more most much must my myself neither never no nor not now of off often on once one only onto or other others
our ours ourselves out over own per perhaps quite rather really said same say says several shall she she'd she'll
she's should shouldn't since so some still such than that that's the their theirs them themselves then there there's
therefore these they they'd they'll they're they've this those though through thus to too toward towards under until
up upon us very via was wasn't we we'd we'll we're we've were weren't what what's when where whether which while who
who's whom whose why will with within without won't would wouldn't yet you you'd you'll you're you've your yours
yourself
"""
_CHINESE = """
的 地 得 了 着 过 是 在 有 和 与 及 或 而 但 也 都 就 还 又 再 才 只 很 太 更 最 不 没 没有 不是 我 你
您 他 她 它 我们 你们 他们 她们 它们 自己 这 那 这个 那个 这些 那些 这样 那样 这里 那里 这么 那么 这种 此 其 之
所 以 于 为 对 从 到 向 把 被 给 让 比 跟 由 将 会 能 要 可 可以 应该 吗 呢 吧 啊 呀 哦 嘛 啦 么 个 一
一个 一些 一下 一点 一种 些 等 上 下 中 里 来 去 说 时 后 前 多 什么 怎么 为什么 哪 谁 因为 所以 但是 可是
不过 而且 并且 并 如果 虽然 然后 或者 还是 就是 只是 还有 已经 已 非常 比较 以及 对于 关于 由于 为了 通过 其中
其他 各 每 该 则 却 即 时候 的话
"""


def stop_word_mask(words: Vocabulary, stop_words: Any, raw: bool) -> Array:
    """Which words to drop. Of `raw` text, "auto" also drops numbers and lone letters, and a list is normalised."""
    strings = words.strings
    if stop_words is None:
        return np.zeros(len(words), bool)
    automatic = isinstance(stop_words, str)
    if (automatic and stop_words != "auto") or not hasattr(stop_words, "__len__"):
        raise InputError(f'stop_words must be "auto", None or a list of words, not {stop_words!r}.')
    listed = (_ENGLISH + _CHINESE).split() if automatic else Strings.of(list(stop_words)).tolist()
    dropped = Vocabulary.of(list(map(normalize, listed)) if raw else listed).lookup(strings) != UNKNOWN
    if automatic and raw:
        kinds = kinds_for(strings.chars)[strings.chars]
        numeric = bounds_of((kinds == DIGIT) | (kinds == SYMBOL))
        dropped |= numeric[strings.stops] - numeric[strings.starts] == strings.lengths
        dropped |= (strings.lengths == 1) & (kinds[strings.starts] == LETTER)
    return dropped
