"""Texts in many scripts, and seeded random ones, for comparing tokenizers."""

import random
import unicodedata

SENTENCES = {
    "Latin": "Chuyến phà rời bến lúc bảy giờ; die Fähre läuft aus, a łódź czeka.",
    "Cyrillic": "Паром уходит в семь, и пекарь всегда приезжает последним. Їжак ще спить.",
    "Greek": "Το πλοίο φεύγει στις επτά· ο φούρναρης έρχεται πάντα τελευταίος.",
    "Arabic": "تُغادِرُ العبّارة الميناء في الساعة ٧، والخباز آخر من يصل. ﻻ ﷺ",
    "Hebrew": "הַמַּעְבֹּרֶת יוצאת בשבע, והאופה תמיד מגיע אחרון.",
    "Devanagari": "नौका सात बजे बंदरगाह छोड़ती है, और क्षितिज पर सूरज \u095bरा ऊपर है।",
    "Tamil": "படகு ஏழு மணிக்குத் துறைமுகத்திலிருந்து புறப்படுகிறது, கொஞ்சம் பொறுங்கள்.",
    "Thai": "เรือข้ามฟากออกจากท่าตอนเจ็ดโมง และน้ำกำลังขึ้น",
    "Han": "渡轮七点离港，面包师总是最后一个上船。（請準時！）",
    "Kana": "フェリーは七時に港を出ます。ﾊﾟﾝ屋さんはﾀﾞｯｼｭでぎりぎり間に合う。",
    "Hangul": "여객선은 일곱 시에 항구를 떠나고, 빵집 주인은 늘 마지막에 탄다. ㅋㅋ",
    "Georgian": "ბორანი შვიდ საათზე გადის ნავსადგურიდან.",
    "Ethiopic": "ጀልባው በሰባት ሰዓት ከወደቡ ይነሳል።",
}
ODDITIES = [
    "e\u0301 e\u0323\u0302 o\u0308\u0304\u0301 \u0301a \u2122\u0301 \u00aa\u0308 \u0600\u00b2",
    "\U0001f469\u200d\U0001f469\u200d\U0001f467 \U0001f44d\U0001f3fd 1\ufe0f\u20e3",
    "\U0001f1ef\U0001f1f5\U0001f1eb \U0001f375\u200d\u2122\u0301 \u0915\u094d\u0958\u0301",
    "\uff26\uff45\uff52\uff52\uff59\uff01 \uff11\uff12 \u3392 \u2167 \U0001d4d5 \ufb03 \u00bd",
    "a\u00a0b\u2009c\u3000d\u200be\u2028f\u0085g\r\nh\ri\u202f\ufeff\u200c j \u0301",
    "\u2581a \u2581\u2581 b\u2581 <s>x</s> <mask> y <unk><unk> \U00013000\U00013001<unk>",
    "www ..... 00000 aaaaaaa !!!!! ------- ввввв 哈哈哈哈哈 ㅋㅋㅋㅋㅋ",
]
FORMS = ("NFC", "NFD", "NFKD")
WRITTEN = [*SENTENCES.values(), *ODDITIES]


def multilingual_texts(count):
    """The texts above in several normal forms, and `count` each of three kinds of random text."""
    generator = random.Random(0)
    texts = WRITTEN + [unicodedata.normalize(form, text) for form in FORMS for text in WRITTEN]
    pool = " ".join(texts)

    def splice():
        starts = [generator.randrange(len(pool)) for _ in range(generator.randrange(1, 8))]
        return "".join(pool[start : start + generator.randrange(1, 12)] for start in starts)

    def noise():
        limits = generator.choices([0x80, 0x370, 0x3100, 0xD800], k=generator.randrange(1, 20))
        return "".join(chr(generator.randrange(limit)) for limit in limits)

    def repeats():
        """The same tokens fit these in several orders, so rounding decides."""
        return "".join(generator.choice(pool) * generator.randrange(1, 12) for _ in range(3))

    return texts + [make() for make in (splice, noise, repeats) for _ in range(count)]
