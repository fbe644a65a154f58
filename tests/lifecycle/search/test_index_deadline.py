"""An index that cannot remove its stale documents in time serves none, and leaves its file intact."""

from types import SimpleNamespace

from vaultline.core import clock
from vaultline.core.cache import Cache
from vaultline.lifecycle.search.index import Index, query_indexes


def count_matches(directory, file_count, deadline=clock.NO_DEADLINE, can_read=True):
    def read_documents():
        assert can_read
        return [{"about": {"created": 0, "subject": "Kiln"}, "heading": "Kiln", "body": "The kiln is cold."}]

    vault = SimpleNamespace(cache=Cache(str(directory)), policy=SimpleNamespace(digest=""))
    sources = {f"{number}.md": {"version": (), "read": read_documents} for number in range(file_count)}
    return query_indexes(
        lambda: [Index(vault, "memory", (file_count,), lambda: (sources, True), deadline)],
        lambda indexes: indexes[0].count_documents("kiln"),
    )


def test_expired_deadline_allows_few_removals_but_not_many(tmp_path):
    assert count_matches(tmp_path, 100) == 100
    assert count_matches(tmp_path, 99, clock.Deadline(0)) == 99
    assert count_matches(tmp_path, 10, clock.Deadline(0)) == 0
    assert count_matches(tmp_path, 99, can_read=False) == 99
