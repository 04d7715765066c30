"""Made-up reviews whose telling words are known."""

import numpy as np

GOOD, BAD = ["不错", "干净", "满意", "舒服"], ["糟糕", "失望", "恶劣", "肮脏"]
THINGS = ["房间", "早餐", "服务员", "位置", "价格", "电梯", "环境", "设施"]
LINKS = ["很", "真", "还", "太", "也", "挺", "都", "更"]
TOPICS = {
    "sport": ["goal", "referee", "stadium"],
    "money": ["shares", "profit", "bank"],
    "food": ["soup", "oven", "salt"],
}
FILLER = ["the", "a", "today", "was", "near", "after", "some", "we", "saw", "old", "new", "town"]


def chinese(count=400, seed=0):
    random = np.random.default_rng(seed)
    labels = np.arange(count) % 2

    def clause(label):
        parts = (THINGS, LINKS, GOOD if label else BAD, ["，", "啊", "。", "呢", "吧", ""])
        return "".join(random.choice(part) for part in parts)

    return [clause(label) + clause(label) for label in labels], np.array(["bad", "good"])[labels]


def english(count=300, seed=0):
    random = np.random.default_rng(seed)
    labels = random.choice(list(TOPICS), count)
    texts = [" ".join(random.permutation([*random.choice(FILLER, 6), *random.choice(TOPICS[y], 2)])) for y in labels]
    return texts, labels
