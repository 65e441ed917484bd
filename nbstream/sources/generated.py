"""Made-up mail, for the demo and the tests. It shows the machinery at work, not accuracy on real mail."""

import base64
import itertools
import random
from collections.abc import Iterator

from nbstream.sources.item import Item

_SHARED = (
    "the a to of and for you your we our this that with from on in is are will can please today now new more "
    "about have get time here thanks week day next all one after before see let know need just when"
)
_SHARED_CHINESE = "我们 你们 今天 可以 已经 请 一下 这个 时间 问题 谢谢 联系 公司 需要 如果 现在"
# New topics keep arriving, as they do in real mail, so there is always something left to learn.
_TOPICS = [
    ("ham", "meeting agenda minutes room budget review slides quarter planning notes deadline team"),
    ("spam", "prize winner lottery claim million cash jackpot ticket lucky reward selected congratulations"),
    ("ham", "patch build test branch merge commit release bug compiler review server deploy"),
    ("spam", "pills pharmacy discount cheap prescription order dosage shipping generic tablets offer save"),
    ("ham", "会议 项目 报告 进度 同事 讨论 论文 实验 周末 安排 老师 计划"),
    ("spam", "发票 优惠 代开 免费 中奖 贷款 热线 促销 低价 赚钱 加盟 特价"),
    ("ham", "dinner weekend birthday photos garden holiday train visit recipe family cake picnic"),
    ("spam", "account verify suspended password urgent login confirm security click bank expire unlock"),
    ("ham", "Rechnung Termin Besprechung Grüße Unterlagen Büro Vertrag Woche Frage Anhang Kollegin Bericht"),
    ("spam", "crypto profit invest returns wallet guaranteed trading bonus double wealth signal token"),
]
_NAMES = "ada ben chen dana emil farah gita hugo ines jun kofi lena"
_MESSAGES_A_TOPIC = 60


def generate(seed: int = 0) -> Iterator[Item]:
    """An endless stream of labelled mail in English, Chinese and German, in several encodings."""
    rng = random.Random(seed)
    for number in itertools.count():
        label, topic = rng.choice(_TOPICS[: 2 + number // _MESSAGES_A_TOPIC])
        is_chinese = not topic[0].isascii()
        words = rng.choices(topic.split(), k=rng.randint(6, 16))
        stray = rng.choices(rng.choice(_TOPICS)[1].split(), k=rng.randint(0, 4))
        filler = rng.choices((_SHARED_CHINESE if is_chinese else _SHARED).split(), k=rng.randint(20, 60))
        body = words + stray + filler
        rng.shuffle(body)
        space, charset = ("", "gb18030") if is_chinese else (" ", "utf-8")
        subject, text, subtype = space.join(words[:3]), space.join(body), "plain"
        if rng.random() < 0.3:
            text, subtype = f"<html><body><p>{text}</p></body></html>", "html"
        if not subject.isascii():
            subject = f"=?{charset}?B?{base64.b64encode(subject.encode(charset)).decode()}?="
        is_encoded = rng.random() < 0.3
        head = (
            f"From: {rng.choice(_NAMES.split())}@mail{rng.randrange(9)}.example\nTo: you@example.org\n"
            f"Subject: {subject}\nMessage-ID: <{seed}.{number}@generated.example>\n"
            f"Content-Type: text/{subtype}; charset={charset}\n"
            f"Content-Transfer-Encoding: {'base64' if is_encoded else '8bit'}\n\n"
        )
        content = base64.encodebytes(text.encode(charset)) if is_encoded else text.encode(charset) + b"\n"
        yield Item(f"generated#{number}", head.encode() + content, label)
