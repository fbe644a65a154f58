"""Expand a query's terms to the inflected forms that occur in the notes."""

from sqlite3 import Connection

from vaultline.lifecycle.search import index, tokenizer
from vaultline.lifecycle.search.index import IndexedDocument

_MAX_LOOKUP_WORDS = 96  # the number of query words that are looked up in other languages
_MAX_ACCENT_GUESS_WORDS = 16  # the number of those for which accents are guessed


class ExpandedQuery:
    """A query and its inflections. A query is too short for language detection, so every indexed language is tried."""

    def __init__(self, databases: list[Connection], query: str) -> None:
        self._term_by_form: dict[str, str] = {}
        """Maps each inflected form to its query term."""
        terms = tokenizer.tokenize_query(query)
        database_languages = [(database, name) for database in databases for name in index.list_languages(database)]
        if database_languages:
            function_terms = self._load_inflections(database_languages, query)
            terms = [self._term_by_form.get(term, term) for term in terms if term not in function_terms]
        self.terms = [f" {term} " for term in terms]
        """In query order, each with a space on both sides."""

    def _load_inflections(self, database_languages: list[tuple[Connection, str]], query: str) -> set[str]:
        """Populate `_term_by_form`, and return the terms of the function words, which are not expanded."""
        from vaultline.lifecycle.search import languages  # not needed for an English vault

        words = languages.split_words(query)
        term_by_word = index.map_words_to_terms(dict.fromkeys(words))
        function_words = languages.find_function_words(words, {language for _, language in database_languages})
        function_words -= {
            word for word in function_words if len(words) == 1 or (word.upper() in query.split() and len(word) > 1)
        }
        content_words = [word for word in term_by_word if word not in function_words]
        lacks_accents = all(word.isascii() for word in words)
        for position, word in enumerate(content_words[:_MAX_LOOKUP_WORDS]):
            term = self._term_by_form.setdefault(term_by_word[word], term_by_word[word])
            guess_accents = lacks_accents and position < _MAX_ACCENT_GUESS_WORDS
            for database, language in database_languages:
                stems = languages.compute_stems(word, language, guess_accents)
                for form in index.find_inflections(database, language, stems, term_by_word[word]):
                    self._term_by_form.setdefault(form, term)
        return set(term_by_word.values()) - {term_by_word[word] for word in content_words}

    def expand_terms(self, *terms: str) -> list[str]:
        """Return the query terms `terms`, followed by their inflected forms."""
        forms = [f" {form} " for form, term in self._term_by_form.items() if form != term and f" {term} " in terms]
        return [*terms, *forms]

    def normalize_document(self, document: IndexedDocument) -> IndexedDocument:
        """Return `document` with each inflected form replaced by its query term."""
        if not self._term_by_form:
            return document
        document_terms = document["terms"].split(" ")
        result = document.copy()
        result["terms"] = " ".join(map(self._term_by_form.get, document_terms, document_terms, strict=True))
        return result
