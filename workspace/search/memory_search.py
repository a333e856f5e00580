"""Searching memories: by words, times and meaning, helped by neighbours in a thread, and with each text once."""

from __future__ import annotations

import bisect
from collections import Counter
from datetime import UTC, date, datetime, timedelta
from functools import partial
from itertools import islice

from workspace.search import clauses, periods, queries, record_facts
from workspace.search.clauses import Clause
from workspace.search.corpus import Corpus
from workspace.search.documents import group
from workspace.search.index import Index
from workspace.search.ranking import FUSED, fused
from workspace.search.schema import fact
from workspace.search.vectors import Vectors
from workspace.store import memories, paths, records
from workspace.store.catalog.catalog import Catalog
from workspace.store.catalog.schema import terms
from workspace.store.catalog.scoped import ScopedCatalog
from workspace.store.content.model import Version
from workspace.store.memories import Match, MemoryQuery
from workspace.store.model import Artifact
from workspace.store.scope import Scope
from workspace.store.selections import RecordFilter
from workspace.store.store import Store

# The share of its score that a match gives to its neighbours, the nearest first. What follows a match gets most, since
# an answer seldom repeats the words of its question.
_TO_THOSE_AFTER = (0.4, 0.2)
_TO_THOSE_BEFORE = (0.2, 0.2)
_FROM_THE_BEST_OF_A_THREAD = 0.3
# A short turn such as "Wow, a dance studio!" ranks high by words, and says little. Below this size, turns count less.
_FULL_TURN_BYTES = 200
_WEIGHT_OF_TIMES = 2.0
# Each further call of one tool counts less, down to a least share, so that one tool does not take every place.
_FOR_A_FURTHER_CALL = 0.9
_LEAST_FOR_A_CALL = 0.7
# Asking the index again costs far more than asking it for matches that are then not needed.
_ASKED_FOR_EACH = 4
_SPARE = 5

_FIRST_DAY = date(memories.FIRST_YEAR - 1, 1, 1)
_LAST_DAY = date(memories.LAST_YEAR + 1, 12, 31)
_ANY_ZONE = timedelta(days=2)  # the index has each day as it was in the speaker's own time zone

Scores = dict[str, float]
"""By the local path of a record."""


def among(wanted: dict[str, RecordFilter]) -> Clause:
    """A filter for the index, from one for each kind of record by the global path of its folder."""
    choices = []
    for folder, one in wanted.items():
        place = fact("in", folder) if one.any_owner else fact("group", str(group(f"{folder}/", one.owner)))
        choices.append(queries.all_facts(place, *(fact("label", str(term)) for term in terms((), one.values))))
    return clauses.any_of(choices)


class MemorySearch:
    """One search. The index only proposes: each record then comes from the scope's catalog, and is checked there."""

    def __init__(
        self,
        store: Store,
        index: Index,
        vectors: Vectors | None,
        scope: Scope,
        wanted: MemoryQuery,
        filters: dict[str, RecordFilter],
    ) -> None:
        """`filters` are those of `wanted`, by their folders in the whole workspace."""
        self._store = store
        self._index = index
        self._vectors = vectors
        self._scope = scope
        self._wanted = wanted
        self._filters = filters
        self._now = store.clock()
        self._today = datetime.fromtimestamp(self._now, UTC).date()
        self._versions: dict[str, Version] = {}  # by path, those that were met and that fit
        self._texts: dict[str, str] = {}  # by the hash of the content and the owner

    def run(self) -> list[Match]:
        wanted = self._wanted
        if not wanted.limit:
            return []
        if wanted.copies:
            return self._index.run(self._copies)
        query = queries.matching(wanted.text, loosely=True)
        if query is None:
            return []
        scores = self._index.run(partial(self._by_words, query=query))
        if self._vectors:
            scores = fused(scores, self._by_meaning(self._vectors))
        if wanted.in_context:
            scores = self._store.read_cached(partial(self._with_neighbours, scores=scores))
        return self._best(scores)

    def _copies(self, corpus: Corpus) -> list[Match]:
        wanted = self._wanted
        query = queries.any_fact(*(record_facts.text(one.owner, wanted.text) for one in wanted.filters))
        refs = corpus.best(query, [among(self._filters)], wanted.limit)
        return [Match(version, 1) for version in self._fitting(list(refs))]

    def _by_words(self, corpus: Corpus, query: Clause) -> Scores:
        """Enough of the best matches. Where copies or misfits take their places, it asks again without those."""
        wanted = self._wanted
        enough = wanted.limit
        if self._vectors or (wanted.in_context and self._may_reorder(corpus)):
            enough = max(enough, FUSED)
        if wanted.in_context:
            named = periods.named_in(wanted.text, self._today)
            weights = {record_facts.said(period): weight * _WEIGHT_OF_TIMES for period, weight in named.items()}
            query = queries.preferring(query, weights)
        filters = self._index_filters()
        long_expired = self._long_expired() if corpus.has("facts", record_facts.EXPIRING) else []

        scores: Scores = {}
        texts: set[str] = set()
        seen: list[str] = []
        asked = _ASKED_FOR_EACH * enough + _SPARE
        while len(texts) < enough:
            ranking = corpus.best(queries.without(query, seen, [*texts, *long_expired]), filters, asked)
            unchecked = iter(ranking)
            while len(texts) < enough and (refs := list(islice(unchecked, enough - len(texts) + _SPARE))):
                for version in self._fitting(refs):
                    scores[version.artifact.path] = ranking[version.artifact.ref][0]
                    texts.add(self._text_of(version))
            if len(ranking) < asked:
                break
            seen += ranking
            asked *= 2
        return scores

    def _may_reorder(self, corpus: Corpus) -> bool:
        """Whether there are threads or actions, for which the best by words need not be the best in the end."""
        folders = [folder for folder, one in self._filters.items() if one.kind == "actions"]
        return any(corpus.has("facts", term) for term in (record_facts.THREADED, *(fact("in", one) for one in folders)))

    def _index_filters(self) -> list[Clause]:
        """They go by whole days, and let through what `_fits` then turns away."""
        wanted = self._wanted
        filters = [among(self._filters)]
        if wanted.since or wanted.until:
            first = wanted.since.date() - _ANY_ZONE if wanted.since else _FIRST_DAY
            last = wanted.until.date() + _ANY_ZONE if wanted.until else _LAST_DAY
            filters.append(queries.any_fact(*map(record_facts.said, periods.covering(first, last))))
        return filters

    def _long_expired(self) -> list[str]:
        return [record_facts.ends(period) for period in periods.covering(_FIRST_DAY, self._today - _ANY_ZONE)]

    def _by_meaning(self, vectors: Vectors) -> Scores:
        groups = None
        if not any(one.any_owner for one in self._filters.values()):
            groups = [group(f"{folder}/", one.owner) for folder, one in self._filters.items()]
        scores: Scores = {}
        texts: set[str] = set()
        for ref, similarity in vectors.nearest(self._wanted.text, groups):
            for version in self._fitting([ref]):
                scores[version.artifact.path] = similarity
                texts.add(self._text_of(version))
            if len(texts) >= max(self._wanted.limit, FUSED):
                break
        return scores

    def _with_neighbours(self, whole: Catalog, scores: Scores) -> Scores:
        """A record that is in no thread counts as a thread of its own."""
        catalog = ScopedCatalog(whole, self._scope)
        total = dict(scores)
        turns: dict[str, tuple[str, int]] = {}  # by path, the thread and the size
        best: dict[str, float] = {}  # by thread
        for path, score in scores.items():
            record = self._versions[path].artifact
            thread = record.metadata.get(memories.THREAD_KEY)
            if not isinstance(thread, str):
                total[path] += _FROM_THE_BEST_OF_A_THREAD * score
                continue
            best[thread] = max(best.get(thread, 0), score)
            turns[path] = (thread, record.size)
            before, after = catalog.records_around(record, memories.THREAD_KEY, len(_TO_THOSE_AFTER))
            shares = [*zip(before, _TO_THOSE_BEFORE, strict=False), *zip(after, _TO_THOSE_AFTER, strict=False)]
            for (neighbour, size), share in shares:
                total[neighbour] = total.get(neighbour, 0) + share * score
                turns[neighbour] = (thread, size)
        for path, (thread, size) in turns.items():
            fullness = min(1, size / _FULL_TURN_BYTES) ** 0.2
            total[path] = fullness * (total[path] + _FROM_THE_BEST_OF_A_THREAD * best[thread])
        return total

    def _best(self, scores: Scores) -> list[Match]:
        """The first of each text. Of equal scores, the latest memory comes first, and then actions as they happened."""
        limit = self._wanted.limit
        latest_first = sorted(filter(records.is_memory, scores), reverse=True)
        in_order = [*latest_first, *sorted(scores.keys() - latest_first)]
        found: list[Match] = []
        texts: set[str] = set()
        calls: Counter[str] = Counter()
        for path in sorted(in_order, key=lambda path: -scores[path]):
            if len(found) >= limit and found[limit - 1].score >= scores[path]:
                break
            version = self._versions.get(path) or self._store.read_cached(partial(self._head, path=path))
            if version is None or not self._fits(version.artifact) or self._text_of(version) in texts:
                continue
            texts.add(self._text_of(version))
            score = scores[path]
            if records.is_action(path):
                tool = str(version.artifact.metadata.get("tool"))
                score *= max(_LEAST_FOR_A_CALL, _FOR_A_FURTHER_CALL ** calls[tool])
                calls[tool] += 1
            bisect.insort(found, Match(version, score), key=lambda match: -match.score)
        return found[:limit]

    def _head(self, whole: Catalog, path: str) -> Version | None:
        return ScopedCatalog(whole, self._scope).head(path)

    def _fitting(self, refs: list[str]) -> list[Version]:
        def latest(whole: Catalog) -> list[Version]:
            catalog = ScopedCatalog(whole, self._scope)
            versions = filter(None, map(catalog.by_ref, refs))
            # The index has only latest versions, but a vector may be of one that was replaced since.
            return [one for one in versions if not self._vectors or _is_head(catalog, one.artifact)]

        found = [version for version in self._store.read_cached(latest) if self._fits(version.artifact)]
        self._versions.update((version.artifact.path, version) for version in found)
        return found

    def _fits(self, record: Artifact) -> bool:
        wanted = self._wanted
        if not (records.is_memory(record.path) or records.is_action(record.path)):
            return False
        if not any(paths.is_beneath(record.path, one.folder) and one.accepts(record) for one in wanted.filters):
            return False
        if not memories.was_said_within(record, wanted.since, wanted.until):
            return False
        return not memories.has_expired(record, self._now)

    def _text_of(self, version: Version) -> str:
        key = f"{version.artifact.sha256} {version.artifact.user_id!r}"
        if key not in self._texts:
            self._texts[key] = record_facts.text_of(self._store.content, version)
        return self._texts[key]


def _is_head(catalog: ScopedCatalog, record: Artifact) -> bool:
    head = catalog.head(record.path)
    return head is not None and head.artifact.ref == record.ref
