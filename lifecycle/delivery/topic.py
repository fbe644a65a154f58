"""The topic of a turn: a prompt's vector and term hashes, which the turn's tool results are ranked by.

A tool result may be handled by another process, so the topic is stored beside the session's usage ledger.
"""

import binascii
import os
from typing import NamedTuple

from vaultline.core import text
from vaultline.core.cache import Cache
from vaultline.lifecycle.search.index import IndexedDocument
from vaultline.lifecycle.store.usage_ledger import Session


class Topic(NamedTuple):
    term_weights: dict[int, float]
    """By `hash_term`, what each term adds to a note's coverage. Only terms that occur in some note are included."""
    vector: list[float] | None
    nearest_keys: list[str]
    """The embedding keys of the notes that the search ranked highest."""

    def find_shared_terms(self, document: IndexedDocument) -> dict[str, float]:
        """Return the weight of each term of the topic that `document` contains, with a space on both sides."""
        weights = self.term_weights
        terms = set(document["terms"].split()) if weights else ()
        return {f" {term} ": weights[term_hash] for term in terms if (term_hash := hash_term(term)) in weights}


NO_TOPIC = Topic({}, None, [])


def hash_term(term: str) -> int:
    return binascii.crc32(text.encode_utf8(term))


def save_topic(session: Session, topic: Topic) -> None:
    Cache(os.path.dirname(session.path)).store_entry(f"{session.key}.topic", None, tuple(topic))


def load_topic(session: Session) -> Topic:
    """Return the topic of `session`, or of its parent for a subagent that has had no prompt, or `NO_TOPIC`."""
    cache = Cache(os.path.dirname(session.path))
    for key in filter(None, (session.key, session.get_value("parent"))):
        if values := cache.load_entry(f"{key}.topic", None):
            return Topic(*values)
    return NO_TOPIC
