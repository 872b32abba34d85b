"""Seeded text of several kinds, which differ in how many bytes make a token."""

import argparse
import inspect
import json
import pydoc_data.topics

PROSE = " ".join(text for _, text in sorted(pydoc_data.topics.topics.items()))
CODE = inspect.getsource(argparse)
CJK_WORDS = (
    "我们 今天 文件 测试 通过 问题 可以 需要 模型 时间 因为 所以 已经 没有 的 了 "
    "これは テスト です ファイル を 確認 しました 오늘 파일을 확인했습니다"
)


def excerpt(text, random, length):
    start = random.randrange(len(text) - length)
    return text[start : start + length]


def prose(random, size):
    return excerpt(PROSE, random, size)


def code(random, size):
    return excerpt(CODE, random, size)


def records(random, size):
    rows = [
        {"id": random.randrange(10**5), "name": prose(random, 20), "ok": random.random() < 0.5}
        for _ in range(1 + size // 100)
    ]
    return json.dumps(rows)


def cjk(random, size):
    clauses = ("".join(random.choices(CJK_WORDS.split(), k=5)) for _ in range(1 + size // 100))
    return "".join(clause + random.choice("\uff0c\u3002") for clause in clauses)


KINDS = {"prose": prose, "code": code, "JSON": records, "CJK": cjk}


def text_of(kind, random, tokens):
    """Has very roughly that many tokens."""
    return KINDS[kind](random, 4 * max(tokens, 1)).strip() or "empty"
