"""Baselines for semantic search with the same model: plain vector search and reciprocal rank fusion."""

import re
from collections import Counter

from vaultline.lifecycle.embeddings import encoder

_CHUNK_CHARS = 400
_FUSION_CONSTANT = 60
_FRONT_MATTER_PATTERN = re.compile(r"\A---\n.*?\n---\n", re.DOTALL)


def _split_chunks(note):
    """Split `note` into chunks of whole lines, each prefixed with the note's heading."""
    lines = [line for line in _FRONT_MATTER_PATTERN.sub("", note).split("\n") if line]
    heading = lines.pop(0).removeprefix("# ") if len(lines) > 1 and lines[0].startswith("# ") else ""
    chunks = [""]
    for line in lines:
        if len(chunks[-1]) >= _CHUNK_CHARS:
            chunks.append("")
        chunks[-1] += f"\n{line}"
    return [heading + chunk for chunk in chunks]


class VectorSearch:
    """Rank notes by their most similar chunk. `vector_cache` maps each text that was already embedded to its vector."""

    def __init__(self, model, notes, vector_cache):
        self._encoder = encoder.load_encoder(str(model))
        self._vector_cache = vector_cache
        self._chunks = [
            (name, self._embed_text(chunk)) for name, note in notes.items() for chunk in _split_chunks(note)
        ]

    def _embed_text(self, text):
        if text not in self._vector_cache:
            self._vector_cache[text] = self._encoder.embed_text(text)
        return self._vector_cache[text]

    def rank_notes(self, question, limit):
        query_vector = self._embed_text(question)
        ranked_chunks = sorted(self._chunks, key=lambda chunk: -query_vector.dot(chunk[1]))
        return list(dict.fromkeys(name for name, _ in ranked_chunks))[:limit]


def fuse_rankings(*rankings):
    """Merge `rankings` by reciprocal rank fusion."""
    scores = Counter()
    for ranking in rankings:
        for rank, name in enumerate(ranking, 1):
            scores[name] += 1 / (_FUSION_CONSTANT + rank)
    return [name for name, _ in scores.most_common()]
