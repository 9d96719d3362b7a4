import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_pipeline.language import excerpt, foreign, is_foreign, is_wordless
from data_pipeline.parsing import Parsing
from data_pipeline.readers import read_dataset

# Model-written: a headline, a short sentence and a longer one.
FOREIGN = {
    "es": [
        "Las vacunas causan autismo",
        "El gobierno oculta la verdad sobre el virus.",
        "El ministerio de Sanidad confirmó ayer que los contagios han bajado por tercera semana consecutiva.",
    ],
    "de": [
        "Impfungen machen krank",
        "Die Regierung verschweigt die Wahrheit über das Virus.",
        "Das Gesundheitsministerium teilte gestern mit, dass die Zahl der Fälle seit drei Wochen sinkt.",
    ],
    "fr": [
        "Les vaccins sont dangereux",
        "Le gouvernement cache la vérité sur le virus.",
        "Le ministère de la Santé a confirmé hier que les contaminations baissent depuis trois semaines.",
    ],
    "it": [
        "I vaccini sono pericolosi",
        "Il governo nasconde la verità sul virus.",
        "Il ministero della Salute ha confermato ieri che i contagi sono in calo per la terza settimana.",
    ],
    "pt": [
        "As vacinas são perigosas",
        "O governo esconde a verdade sobre o vírus.",
        "O Ministério da Saúde confirmou ontem que os casos caíram pela terceira semana seguida.",
    ],
    "nl": [
        "Vaccins zijn gevaarlijk",
        "De regering verzwijgt de waarheid over het virus.",
        "Het ministerie bevestigde gisteren dat het aantal besmettingen al drie weken daalt.",
    ],
    "pl": [
        "Szczepionki są groźne",
        "Rząd ukrywa prawdę o wirusie.",
        "Ministerstwo zdrowia potwierdziło wczoraj, że liczba zakażeń spada od trzech tygodni.",
    ],
    "tr": [
        "Aşılar çok tehlikeli",
        "Hükümet virüs hakkındaki gerçeği gizliyor.",
        "Sağlık Bakanlığı dün vaka sayısının üç haftadır düştüğünü açıkladı.",
    ],
    "id": [
        "Vaksin itu berbahaya",
        "Pemerintah menyembunyikan kebenaran tentang virus.",
        "Kementerian Kesehatan kemarin menyatakan bahwa jumlah kasus telah turun selama tiga minggu.",
    ],
    "sv": [
        "Vacciner är farliga",
        "Regeringen döljer sanningen om viruset.",
        "Myndigheten bekräftade i går att antalet fall har minskat tre veckor i rad.",
    ],
    "vi": [
        "Vắc xin rất nguy hiểm",
        "Chính phủ che giấu sự thật về vi rút.",
        "Bộ Y tế hôm qua xác nhận số ca nhiễm đã giảm trong ba tuần liên tiếp.",
    ],
    "sw": [
        "Chanjo ni hatari",
        "Serikali inaficha ukweli kuhusu virusi.",
        "Wizara ya afya ilithibitisha jana kwamba maambukizi yamepungua kwa wiki tatu mfululizo.",
    ],
    "ru": [
        "Вакцины опасны",
        "Правительство скрывает правду о вирусе.",
        "Министерство здравоохранения вчера подтвердило, что число случаев снижается третью неделю.",
    ],
    "zh": [
        "疫苗很危险",
        "政府隐瞒了病毒的真相。",
        "卫生部昨天证实，新增病例已经连续三周下降，但专家仍然建议公众继续戴口罩。",
    ],
    "ja": [
        "ワクチンは危険だ",
        "政府はウイルスの真実を隠している。",
        "厚生労働省は昨日、感染者数が三週間連続で減少したと発表した。",
    ],
    "ar": [
        "اللقاحات خطيرة",
        "الحكومة تخفي الحقيقة عن الفيروس.",
        "أكدت وزارة الصحة أمس أن عدد الإصابات انخفض للأسبوع الثالث على التوالي.",
    ],
    "hi": [
        "टीके खतरनाक हैं",
        "सरकार वायरस का सच छिपा रही है।",
        "स्वास्थ्य मंत्रालय ने कल बताया कि मामलों की संख्या लगातार तीसरे हफ्ते घटी है।",
    ],
}


@pytest.mark.parametrize("language", FOREIGN)
def test_sentences_and_articles_in_other_languages(language):
    headline, *sentences = FOREIGN[language]
    texts = [*sentences, sentences[0].upper(), " ".join(sentences * 20) + " https://example.org/the-news"]
    assert all(map(is_foreign, [*texts, *map(excerpt, Parsing().parse(texts))]))
    assert is_foreign(headline) or language in ("pt", "sw")


def test_english_of_any_style_and_texts_too_short_to_tell():
    article = read_dataset("sample").rows["text"][0]
    texts = [
        "THE GOVERNMENT IS HIDING THE TRUTH!!!",
        "𝐓𝐡𝐞 𝐟𝐞𝐫𝐫𝐲 𝐢𝐬 𝐥𝐚𝐭𝐞 𝐚𝐠𝐚𝐢𝐧",
        "@juan_perez so true lol #QuedateEnCasa https://t.co/aZ3kq",
        f"{FOREIGN['es'][2]} {article * 3}",
        *("Angela Merkel", "Yes", "", "1234 !?", "👍"),
    ]
    texts += read_dataset("sample").rows["text"].tolist()
    assert not any(map(is_foreign, [*texts, *map(excerpt, filter(None, Parsing().parse(texts)))]))


def test_the_excerpt_of_a_short_text_is_all_that_a_reader_sees():
    (tree,) = Parsing().parse(["<p>Don’t   ask @juan_perez: it's at https://t.co/aZ3kq.</p>"])
    assert excerpt(tree).strip() == "Don't ask @juan_perez: it's at https://t.co/aZ3kq."


def test_texts_without_a_letter():
    assert is_wordless(["", "?!", "12:30 👍", "\u200b\0"])
    assert not is_wordless(["1", "a"]) and not is_wordless(["疫"])


@given(st.text(st.characters()))
def test_no_text_is_both_foreign_and_wordless(text):
    assert not (is_foreign(text) and is_wordless([text]))


@pytest.mark.parametrize("name", ["constraint", "liar", "coaid", "recovery"])
def test_false_alarms_are_rare(real_data, name):
    rows = read_dataset(name).rows
    assert foreign(rows.get("title", rows["text"])).mean() < 0.002
