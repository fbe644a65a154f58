import sqlite3
import sys
import unicodedata

import pytest

from tests.samples import make_prose
from vaultline.lifecycle.search import languages, tokenizer
from vaultline.lifecycle.search.languages import PROFILES

# For each language, a note and query words that occur in it only in another inflection.
SAMPLES = {
    "arabic": ("تحفظ الملفات في الخوادم الجديدة", "خوادم جديد"),
    "armenian": ("Մենք պահում ենք փաստաթղթերը սերվերներում", "սերվերներ փաստաթղթերի"),
    "basque": ("Fitxategiak zerbitzarietan daude eta ez dira ezabatzen", "fitxategia zerbitzaria"),
    "catalan": ("Les reunions amb els proveïdors són setmanals", "proveïdora setmanal"),
    "czech": ("Zálohy jsou uložené na nových serverech", "zálohami serverů"),
    "danish": ("Regningerne bliver sendt til kunderne efter mødet", "regning kunden"),
    "dutch": ("De rekeningen worden naar onze klanten gestuurd", "rekening klant"),
    "esperanto": ("La dosieroj estas en la novaj serviloj", "dosiero servilon"),
    "estonian": ("Varukoopiad on serverites ja neid ei kustutata klientidele", "serveritest klientidega"),
    "finnish": ("Laskut ovat kansiossa ja ne lähetetään pöydältä", "laskun pöydällä"),
    "french": ("Les journaux sont archivés après chaque déploiement réussi", "journal réussir"),
    "german": ("Die Verträge der Kunden liegen in den Schränken", "Vertrag Schrank"),
    "greek": ("Οι λογαριασμοί στέλνονται στους πελάτες", "λογαριασμός πελάτης"),
    "hindi": ("सभी फाइलें नए कमरों में हैं।", "फाइलों कमरा"),
    "hungarian": ("A számlákat a szervereken tároljuk és nem töröljük", "számlák szerverről"),
    "indonesian": ("Kami mengirimkan laporan dan pembayaran untuk mereka", "melaporkan dibayar"),
    "irish": ("Tá na sonraí ar an bhfreastalaí agus sa gcomhad", "freastalaí comhad"),
    "italian": ("Le fatture dei fornitori sono pagate ogni mese", "fattura pagare"),
    "lithuanian": ("Sąskaitos yra saugomos serveriuose", "sąskaitą serveris"),
    "nepali": ("फाइलहरू नयाँ सर्भरमा छन्।", "फाइल सर्भरको"),
    "norwegian": ("Regningene blir sendt til kundene etter møtet", "regning kunden"),
    "persian": ("گزارشها در سرورهای جدید هستند", "گزارش سرور"),
    "polish": ("Faktury są przechowywane na serwerach", "fakturami serwerów"),
    "portuguese": ("As configurações dos servidores não foram alteradas", "configuração alterar"),
    "romanian": ("Facturile sunt păstrate pe serverele noastre", "factură serverelor"),
    "russian": ("Резервные копии хранятся на серверах", "резервная сервер"),
    "serbian": ("Računi su sačuvani na serverima koji rade", "računa serveru"),
    "sesotho": ("Baithuti ba rekile dibuka tsa rona", "moithuti reka"),
    "spanish": ("Las facturas de los proveedores están pagadas", "proveedor pagaríamos"),
    "swedish": ("Fakturorna skickas till kunderna och sparas", "fakturor kunden"),
    "tamil": ("கோப்புகள் புதிய கணினியில் உள்ளன", "கோப்பு கணினி"),
    "turkish": ("Faturalar her ay müşterilere gönderilir", "faturaları müşteriler"),
    "ukrainian": ("Резервні копії зберігаються на серверах", "резервна сервером"),
    "yiddish": ("די קינדער לייענען אין די צײַטונגען", "קינד צײַטונג"),
}


def strip_accents(text):
    parts = unicodedata.normalize("NFD", text)
    return unicodedata.normalize("NFC", "".join(char for char in parts if not "\u0300" <= char <= "\u036f"))


def detect_languages(text):
    return set(languages.group_words_by_language(text, tokenizer.tokenize_lines([text])))


def test_profiles_cover_all_snowball_languages():
    pystemmer = pytest.importorskip("Stemmer")
    assert (
        set(PROFILES)
        == set(SAMPLES)
        == set(pystemmer.algorithms()) - {"english", "earlymodernenglish", "porter", "dutch_porter"}
    )


@pytest.mark.parametrize("language", SAMPLES)
def test_recall_matches_inflections_with_or_without_accents(project, language):
    note, query = SAMPLES[language]
    project.write_note("note.md", note)
    assert language in detect_languages(note)
    assert not set(tokenizer.tokenize_query(query)) <= set(tokenizer.tokenize_query(note))
    words = {*query.split(), *strip_accents(query).split()}
    assert [word for word in words if project.recall_ids(word) != ["30-memory/note.md"]] == []


def test_recall_supports_all_languages_in_one_vault(project):
    for language, (note, _) in SAMPLES.items():
        project.write_note(f"{language}.md", note)
    missed = [name for name, (_, query) in SAMPLES.items() if f"30-memory/{name}.md" not in project.recall_ids(query)]
    assert missed == []


def test_recall_supports_multilingual_note(project):
    sentences = [SAMPLES[language][0] for language in ("german", "spanish", "russian")]
    project.write_note("mixed.md", ". ".join(["The invoices are kept in the cellar", *sentences]))
    for word in ("invoice", "Schrank", "pagar", "сервер"):
        assert project.recall_ids(word) == ["30-memory/mixed.md"]


@pytest.mark.parametrize(
    ("note", "query"),
    [
        ("Reuniones semanales canceladas", "cancelar"),
        ("Rechnungen archivieren", "Rechnung"),
        ("Las configuraciones estan en el almacen", "configuración"),
        ("យើងរក្សាទុកឯកសារនៅលើម៉ាស៊ីនមេ", "ឯកសារ"),
        ("Spotkanie jest w Łodzi", "lodzi"),
        ("كَتَبَ التقرير", "كتب"),
        ("Die Container werden mit Kubernetes deployed", "deploying"),
    ],
)
def test_recall_matches_short_and_unaccented_text(project, note, query):
    project.write_note("note.md", note)
    assert project.recall_ids(query) == ["30-memory/note.md"]


@pytest.mark.parametrize(
    "text",
    [
        "The men die in the war, per the memo.",
        "Run ls -la and du -sh",
        "We met José at the café.",
        "Take π",
        "Günter는 금요일에",
    ],
)
def test_language_detection_ignores_english_and_korean(text):
    assert detect_languages(text) == set()


def test_recall_ignores_function_words_except_english_homographs(project):
    project.write_note("german.md", "Wir wissen nicht, warum die Rechnung bei uns ist.")
    project.write_note("english.md", "The war room is upstairs.")
    assert project.recall_ids("Warum ist die Katze nicht bei uns?") == []
    project.write_note("irish.md", SAMPLES["irish"][0])
    project.write_note("go.md", "The server is in Go.")
    assert project.recall_ids("go modules") == ["30-memory/go.md"]
    assert project.recall_ids("where was the war?") == ["30-memory/english.md"]


def test_prompt_hook_matches_inflections_but_not_function_words(project):
    project.write_note("german.md", "# Ablage\nWir wissen nicht, warum die Verträge der Kunden noch bei uns sind.")
    project.write_note(
        "french.md", "# Journaux\nNous ne savons pas pourquoi ils sont dans cette armoire avec les autres."
    )
    for seed in range(12):
        project.write_note(f"{seed}.md", make_prose(20, seed))
    assert "Ablage" in project.get_context("UserPromptSubmit", prompt="Wo ist der Vertrag mit dem Kunde?")
    for prompt in ("Warum sind wir noch nicht bei uns?", "Pourquoi ne sont-ils pas avec nous dans cette voiture ?"):
        assert "Vaultline notes" not in project.get_context("UserPromptSubmit", prompt=prompt)


def test_index_removes_inflections_of_deleted_note(project):
    project.write_note("kept.md", "Die Rechnungen sind nicht bezahlt.")
    deleted_path = project.write_note("gone.md", "Die Rechnungen sind bei den Zahnärzten.")
    assert project.recall_ids("Zahnarzt") == ["30-memory/gone.md"]
    deleted_path.unlink()
    assert project.recall_ids("Rechnung") == ["30-memory/kept.md"]
    stored_terms = set()
    for path in project.machine.directory.rglob("memory.sqlite"):
        database = sqlite3.connect(path)
        stored_terms.update(term for (term,) in database.execute("SELECT term FROM forms"))
        database.close()
    assert "rechnungen" in stored_terms
    assert "zahnarzten" not in stored_terms


def test_pure_python_stemmer_matches_pystemmer(monkeypatch):
    pystemmer = pytest.importorskip("Stemmer")
    for name in [name for name in sys.modules if name.startswith("snowballstemmer")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "Stemmer", None)
    for language, sample in {**SAMPLES, "english": ("running deployments",)}.items():
        words = languages.split_words(" ".join(sample))
        stem = tokenizer.get_stemmer.__wrapped__(language)
        assert list(map(stem, words)) == pystemmer.Stemmer(language).stemWords(words)
    for name in [name for name in sys.modules if name.startswith("snowballstemmer")]:
        del sys.modules[name]
