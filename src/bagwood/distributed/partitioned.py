"""A table in partitions: agree, shuffle, fit each partition's share of the members, merge, and judge."""

import copy
import dataclasses
import functools
import itertools
import math
from typing import Any, NamedTuple

import dask
import numpy as np
from distributed import as_completed, get_worker
from sklearn.base import clone

from bagwood.distributed import oob as judging
from bagwood.distributed.cluster import cancelling, count_slots, send, sending_much
from bagwood.distributed.merge import merge_records
from bagwood.distributed.schema import (
    PartitionSummary,
    agree_on_classes,
    agree_on_schema,
    disputed_text,
    survey,
)
from bagwood.distributed.shuffle import Shard, ShufflePlan, deal_rows, join_marks, join_pieces
from bagwood.models.adaboost.weak_learners import is_cart
from bagwood.models.bagging.base_estimators import is_own_tree, templates_of
from bagwood.models.bagging.estimators import Bagging
from bagwood.models.params.resolve import draw_seed, weigh_classes
from bagwood.models.tree.fit import Training
from bagwood.runtime.arrays import Array
from bagwood.runtime.progress import progress_bar
from bagwood.tables.schema import Schema
from bagwood.tables.training.table import TrainingTable


class Outcome(NamedTuple):
    n_rows: int  # of positive weight
    judged: TrainingTable | None  # the rows behind the out-of-bag figures, without their features


def fit_partitions(
    model: Any, partitions: list[Any], client: Any, n_hands: int | None, places: list[str] | None = None
) -> Outcome:
    """`partitions` are delayed `Partition`s, and `places` is what messages call them."""
    _check_model(model)
    places = places or [f"partition {number}" for number in range(len(partitions))]
    with cancelling(client) as futures, sending_much():
        return _Fit(model, client, futures).run(dict(zip(places, partitions, strict=True)), n_hands)


def _check_model(model: Any) -> None:
    model._check_arguments()
    if model.warm_start and model.__sklearn_is_fitted__():
        raise ValueError("warm_start=True cannot add members in a fit by partition. Set warm_start=False.")
    if getattr(model, "weighting", None) == "oob":
        raise ValueError(
            "weighting='oob' needs one table, and this is in partitions. Use weighting='uniform'."
        )


def _for_one_hand(model: Any) -> Any:
    """Classes are weighed, and rows are scored, only once the parts are merged."""
    unweighted = {"class_weight": None} if hasattr(model, "class_weight") else {}
    return clone(model).set_params(verbose=0, oob_score=False, random_state=None, **unweighted)


class _Part(NamedTuple):
    """The futures of one hand of rows and of its fit, and which members those are."""

    hand: Any
    record: Any
    members: range


class _Fit:
    """The client's side. It sees summaries, members and answers, and never a row's features."""

    def __init__(self, model: Any, client: Any, futures: list[Any]) -> None:
        self._model, self._client, self._futures = model, client, futures
        self._templates = templates_of(model) if isinstance(model, Bagging) else []
        # A bag's members cycle through its templates, so each partition fits whole rounds of them.
        self._round = max(len(self._templates), 1)
        self._n_rounds = -(-model.n_estimators // self._round)
        self._n_slots = count_slots(client)

    def run(self, partitions: dict[str, Any], n_hands: int | None) -> Outcome:
        model, plain = self._model, _for_one_hand(self._model)
        surveys = self._survey(partitions, plain, None)
        if disputed := disputed_text(surveys):
            surveys = self._survey(partitions, plain, disputed)
        n_rows = sum(one.n_rows for one in surveys.values())
        deal = self._agree(surveys, plain, min(n_hands or len(surveys), n_rows))
        bag_share, sent = model._bag_share(n_rows // deal.n_hands), self._send(deal)
        hands, totals = self._shuffle(partitions, surveys, deal, sent)
        class_weights = _weigh_classes(model, deal, totals)
        parts = self._fit_hands(hands, sent)
        merged = self._submit(_merge, class_weights, *(part.record for part in parts))
        training = Training(deal.seed, 1, bag_share, None, None, "", n_partitions=len(hands))
        judged = scores = None
        if model._wants_scores(bag_share):
            judged, answers, spread = judging.gather_verdicts(deal, self._judge(parts, sent, merged, n_rows))
            scores = model._score_answers(judged, answers, spread)
            training = dataclasses.replace(
                training, n_rows=len(answers), weights=judged.weights, groups=judged.groups
            )
        model._fit_result = dataclasses.replace(
            merged.result(), schema=deal.schema, training=training, out_of_bag=scores
        )
        return Outcome(n_rows, judged)

    def _submit(self, task: Any, *arguments: Any, **settings: Any) -> Any:
        self._futures.append(self._client.submit(task, *arguments, **settings, pure=False))
        return self._futures[-1]

    def _send(self, value: Any) -> Any:
        self._futures.append(send(self._client, value))
        return self._futures[-1]

    def _compute(self, delayed: list[Any]) -> list[Any]:
        futures = self._client.compute(delayed)
        self._futures += futures
        return futures

    def _survey(
        self, partitions: dict[str, Any], plain: Any, agreed: Schema | None
    ) -> dict[str, PartitionSummary]:
        """Of the partitions that have rows."""
        sent, read = self._send(plain), dask.delayed(functools.partial(survey, agreed=agreed))
        tasks = [read(partition, sent, place) for place, partition in partitions.items()]
        found = zip(partitions, self._client.gather(self._compute(tasks)), strict=True)
        surveys = {place: one for place, one in found if one}
        if not any(one.n_rows for one in surveys.values()):
            raise ValueError(
                "Every sample_weight is zero." if surveys else "The table is empty: no partition has a row."
            )
        return surveys

    def _agree(self, surveys: dict[str, PartitionSummary], plain: Any, n_hands: int) -> ShufflePlan:
        if self._n_rounds == 1 < n_hands:
            raise ValueError(
                f"n_estimators={plain.n_estimators} is too few to share among partitions, so one worker "
                "would hold the whole table. Raise n_estimators."
            )
        return ShufflePlan(
            plain,
            agree_on_schema(surveys),
            agree_on_classes(plain, surveys),
            draw_seed(self._model.random_state),
            min(n_hands, self._n_rounds),
            not all(map(is_own_tree, self._templates)),
        )

    def _shuffle(
        self, partitions: dict[str, Any], surveys: dict[str, PartitionSummary], deal: ShufflePlan, sent: Any
    ) -> tuple[list[Any], Array]:
        """The futures of the hands that got rows, and each class's total weight."""
        starts = itertools.accumulate((one.n_rows for one in surveys.values()), initial=0)
        dealt = [
            dask.delayed(deal_rows)(partitions[place], sent, start)
            for place, start in zip(surveys, starts, strict=False)
        ]
        joined = [
            dask.delayed(join_pieces)(*(pieces[hand] for pieces in dealt)) for hand in range(deal.n_hands)
        ]
        *hands, mark = self._compute([*joined, dask.delayed(join_marks)([pieces[-1] for pieces in dealt])])
        totals = self._client.gather([self._submit(_total_weights, hand, sent) for hand in hands])
        deal.schema.remember(rows_mark=mark.result())
        return list(itertools.compress(hands, map(np.any, totals))), np.sum(totals, axis=0)

    def _share_members(self, n_hands: int) -> list[range]:
        members = range(self._model.n_estimators)
        ends = [self._round * -(-self._n_rounds * hand // n_hands) for hand in range(n_hands + 1)]
        return [members[start:stop] for start, stop in itertools.pairwise(ends)]

    def _fit_hands(self, hands: list[Any], sent: Any) -> list[_Part]:
        model, settings = (
            self._model,
            {"n_jobs": -(-self._n_slots // len(hands)), "max_samples": self._model.max_samples},
        )
        # To other learners a larger bag would mean more cases, and so less regularisation.
        if model.bootstrap and model.max_samples is None and all(map(is_cart, self._templates)):
            settings["max_samples"] = _draws_for_a_row(len(hands))
        parts = [
            _Part(hand, self._submit(_fit_hand, hand, sent, members, **settings), members)
            for hand, members in zip(hands, self._share_members(len(hands)), strict=True)
        ]
        size_of = {part.record: len(part.members) for part in parts}
        with progress_bar("Fitting members", self._model.n_estimators, self._model.verbose) as advance:
            for record in as_completed(size_of, loop=self._client.loop):
                if record.status == "error":
                    record.result()  # raises the worker's error
                advance(size_of[record])
        return parts

    def _judge(self, parts: list[_Part], sent: Any, merged: Any, n_rows: int) -> list[judging.Verdicts]:
        share, n_jobs = min(1.0, judging.MOST_ROWS_JUDGED / n_rows), -(-self._n_slots // len(parts))
        return self._client.gather(
            [self._submit(_judge_hand, *part, sent, merged, share, n_jobs) for part in parts]
        )


def _draws_for_a_row(n_hands: int) -> float:
    """Enough that a bag of one hand holds as many distinct rows as a hand's worth of draws from the table.

    A plain bootstrap would waste over a third of the few rows that a tree can see. Solve
    1 - exp(-draws) = k * (1 - exp(-1 / k)).
    """
    return -math.log1p(n_hands * math.expm1(-1 / n_hands)) if n_hands > 1 else 1.0


def _total_weights(hand: Shard, deal: ShufflePlan) -> Array:
    """By class, or else of all the rows."""
    if deal.classes is None:
        return np.array([len(hand.target)])
    return np.bincount(hand.target, hand.weights, len(deal.classes))


def _weigh_classes(model: Any, deal: ShufflePlan, totals: Array) -> Array | None:
    if deal.classes is None:
        return None
    return weigh_classes(getattr(model, "class_weight", None), deal.classes, np.arange(len(totals)), totals)


def _threads(wanted: int) -> int:
    """With fewer partitions than the cluster has threads, a task takes more than one of its worker's."""
    return min(wanted, get_worker().state.nthreads)


def _fit_hand(hand: Shard, deal: ShufflePlan, members: range, n_jobs: int, max_samples: float | None) -> Any:
    seed = int(np.random.SeedSequence([deal.seed, members.start]).generate_state(1, np.uint64)[0]) >> 1
    model = copy.copy(deal.model).set_params(
        n_estimators=len(members), random_state=seed, max_samples=max_samples, n_jobs=_threads(n_jobs)
    )
    return model._fit_table(deal.as_table(hand), None, hand.X)._fitted


def _merge(class_weights: Array | None, *records: Any) -> Any:
    merged = merge_records(*records)
    return merged if class_weights is None else dataclasses.replace(merged, class_weights=class_weights)


def _judge_hand(
    hand: Shard, own: Any, members: range, deal: ShufflePlan, merged: Any, share: float, n_jobs: int
) -> judging.Verdicts:
    return judging.judge(hand, deal, merged, own.training, members, share, _threads(n_jobs))
