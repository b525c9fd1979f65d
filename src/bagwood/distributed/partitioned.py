"""A table in partitions: its rows are shuffled into shards, and each shard fits some of the members.

The client sees summaries, members and predictions, and never a row's features.
"""

import copy
import dataclasses
import functools
import itertools
import math
from typing import Any, NamedTuple

import dask
import numpy as np
from dask.delayed import Delayed
from distributed import Client, Future, as_completed, get_worker
from sklearn.base import clone

from bagwood.distributed import oob
from bagwood.distributed.cluster import TaskGroup, allowing_large_graphs, releasing_on_error
from bagwood.distributed.schema import conflicting_text, merge_classes, merge_schemas
from bagwood.distributed.shuffle import Shard, ShufflePlan, join_shards, split_partition, sum_rows_marks
from bagwood.distributed.summary import PartitionSummary, summarize
from bagwood.models.access import (
    bag_settings,
    check_model,
    fit_table,
    member_templates,
    predicts_survival,
    set_fit,
)
from bagwood.models.ensemble.bags import BagPlan
from bagwood.models.ensemble.base import BaggedEnsemble
from bagwood.models.ensemble.fit import BaggedFit
from bagwood.models.ensemble.oob_error import score_out_of_bag
from bagwood.models.forest.random_forest import RandomForestClassifier
from bagwood.models.params.class_weight import weigh_classes
from bagwood.models.params.resolve import draw_seed
from bagwood.models.tree.decision_tree import is_cart
from bagwood.runtime.arrays import Array
from bagwood.runtime.messages import ArgumentError, argument
from bagwood.runtime.progress import progress_bar
from bagwood.tables.schema import Schema
from bagwood.tables.training.table import TrainingTable


class RowsFitted(NamedTuple):
    n_rows: int  # of positive weight
    scored: TrainingTable | None  # those behind the out-of-bag figures, without their features


class _ShardFit(NamedTuple):
    shard: Future  # of a Shard
    fit: Future  # of its BaggedFit
    members: range  # their numbers in the merged model


def fit_partitions(
    model: BaggedEnsemble[Any], partitions: dict[str, Delayed], client: Client, n_shards: int | None
) -> RowsFitted:
    """`partitions` are delayed `Partition`s, by what messages call them."""
    _check_model(model)
    settings = bag_settings(model)
    with releasing_on_error(client) as futures, allowing_large_graphs():
        tasks = TaskGroup(client, futures)

        # Find the whole table's columns, levels and classes.
        shard_model = _shard_model(model)
        summaries = _summarize(tasks, partitions, shard_model)
        n_rows = sum(summary.n_rows for summary in summaries.values())
        plan = ShufflePlan(
            model=shard_model,
            n_shards=_count_shards(model, min(n_shards or len(summaries), n_rows)),
            schema=merge_schemas(summaries),
            classes=merge_classes(model, summaries),
            seed=draw_seed(model.random_state),
        )
        draws_per_row = settings.draws_per_row(n_rows // plan.n_shards)
        sent_plan = tasks.send(plan)

        # Shuffle the rows. With groups, a shard may get none.
        shards, rows_mark = _shuffle(tasks, partitions, summaries, sent_plan, plan.n_shards)
        totals = client.gather([tasks.submit(_total_weights, shard, sent_plan) for shard in shards])
        shards = [shard for shard, total in zip(shards, totals, strict=True) if total.any()]
        class_weights = _class_weights(model, plan.classes, np.sum(totals, axis=0))

        # Fit each shard's members, and merge them.
        shard_fits = _fit_shards(tasks, model, shards, sent_plan)
        merged = tasks.submit(_merge, class_weights, *(one.fit for one in shard_fits))

        # Score the merged model out of bag.
        scored = None
        out_of_bag = None
        if settings.scores_oob(draws_per_row):
            sample = _predict_out_of_bag(tasks, shard_fits, sent_plan, merged, n_rows)
            scored = plan.as_table(sample.rows)
            out_of_bag = score_out_of_bag(scored, sample.predictions, sample.spread, settings.oob_score)

        fit = dataclasses.replace(
            merged.result(),
            schema=dataclasses.replace(plan.schema, rows_mark=rows_mark.result()),
            bag_plan=_merged_bag_plan(plan.seed, draws_per_row, len(shards), scored),
            out_of_bag=out_of_bag,
        )
    set_fit(model, fit)
    return RowsFitted(n_rows, scored)


# On the client.


def _check_model(model: BaggedEnsemble[Any]) -> None:
    check_model(model)
    if predicts_survival(model):
        raise ValueError(
            "A survival forest needs the times of one table, and this is in partitions. Fit it in memory."
        )
    if model.warm_start and model.__sklearn_is_fitted__():
        raise ValueError("warm_start=True cannot add members in a fit by partition. Set warm_start=False.")
    if bag_settings(model).weighs_by_oob:
        raise ValueError(
            "weighting='oob' needs one table, and this is in partitions. Use weighting='uniform'."
        )


def _shard_model(model: BaggedEnsemble[Any]) -> BaggedEnsemble[Any]:
    """Classes are weighed, and rows are scored, only once the shards' members are merged."""
    unweighted = {"class_weight": None} if isinstance(model, RandomForestClassifier) else {}
    return clone(model).set_params(verbose=0, oob_score=False, random_state=None, **unweighted)


def _summarize(
    tasks: TaskGroup, partitions: dict[str, Delayed], model: BaggedEnsemble[Any]
) -> dict[str, PartitionSummary]:
    """Of the partitions that have rows. If they differ on what some text is, they read it again."""
    sent_model = tasks.send(model)

    def read_all(settled: Schema | None) -> dict[str, PartitionSummary]:
        read = dask.delayed(functools.partial(summarize, settled=settled))
        futures = tasks.compute([read(partition, sent_model, name) for name, partition in partitions.items()])
        found = zip(partitions, tasks.client.gather(futures), strict=True)
        return {name: summary for name, summary in found if summary}

    summaries = read_all(None)
    if not summaries:
        raise ValueError("The table is empty: no partition has a row.")
    if not any(summary.n_rows for summary in summaries.values()):
        raise ArgumentError("Every ", argument("each_weight", in_python="sample_weight"), " is zero.")
    settled = conflicting_text(summaries)
    return read_all(settled) if settled else summaries


def _member_cycles(model: BaggedEnsemble[Any]) -> tuple[int, int]:
    """A bag's members cycle through its templates. Gives a cycle's length, and the number of cycles."""
    length = max(len(member_templates(model)), 1)
    return length, math.ceil(model.n_estimators / length)


def _count_shards(model: BaggedEnsemble[Any], n_wanted: int) -> int:
    _, n_cycles = _member_cycles(model)
    if n_cycles == 1 and n_wanted > 1:
        raise ArgumentError(
            argument("n_estimators", model.n_estimators),
            " is too few to share among partitions, so one worker would hold the whole table. Raise ",
            argument("n_estimators"),
            ".",
        )
    return min(n_wanted, n_cycles)


def _divide_members(model: BaggedEnsemble[Any], n_shards: int) -> list[range]:
    """Each shard fits whole cycles, so that the merged members keep the order of the templates."""
    length, n_cycles = _member_cycles(model)
    ends = [length * math.ceil(n_cycles * shard / n_shards) for shard in range(n_shards + 1)]
    return [range(model.n_estimators)[start:stop] for start, stop in itertools.pairwise(ends)]


def _shuffle(
    tasks: TaskGroup,
    partitions: dict[str, Delayed],
    summaries: dict[str, PartitionSummary],
    plan: Future,
    n_shards: int,
) -> tuple[list[Future], Future]:
    """The shards, and the table's `rows_mark`."""
    starts = itertools.accumulate((summary.n_rows for summary in summaries.values()), initial=0)
    splits = [
        dask.delayed(split_partition)(partitions[name], plan, start)
        for name, start in zip(summaries, starts, strict=False)
    ]
    shards = [dask.delayed(join_shards)(*(pieces[shard] for pieces in splits)) for shard in range(n_shards)]
    rows_mark = dask.delayed(sum_rows_marks)([pieces[-1] for pieces in splits])
    futures = tasks.compute([*shards, rows_mark])
    return futures[:-1], futures[-1]


def _class_weights(model: BaggedEnsemble[Any], classes: Array | None, totals: Array) -> Array | None:
    if classes is None or not isinstance(model, RandomForestClassifier) or model.class_weight is None:
        return None
    return weigh_classes(model.class_weight, classes, np.arange(len(totals)), totals)


def _max_samples(model: BaggedEnsemble[Any], n_shards: int) -> float | None:
    """By default, a tree's bag holds as many distinct rows as n_rows / k draws from the whole table would.

    A plain bootstrap would waste over a third of the few rows that a tree can see. With k shards, the draws
    for each row solve 1 - exp(-draws) = k * (1 - exp(-1 / k)).
    """
    is_default = model.bootstrap and model.max_samples is None
    # To other learners a larger bag would mean more cases, and so less regularisation.
    if not (is_default and all(map(is_cart, member_templates(model)))):
        return model.max_samples
    return -math.log1p(n_shards * math.expm1(-1 / n_shards)) if n_shards > 1 else 1.0


def _fit_shards(
    tasks: TaskGroup, model: BaggedEnsemble[Any], shards: list[Future], plan: Future
) -> list[_ShardFit]:
    max_samples = _max_samples(model, len(shards))
    n_jobs = math.ceil(tasks.n_threads / len(shards))
    shard_fits = [
        _ShardFit(shard, tasks.submit(_fit_shard, shard, plan, members, max_samples, n_jobs), members)
        for shard, members in zip(shards, _divide_members(model, len(shards)), strict=True)
    ]
    n_members = {one.fit: len(one.members) for one in shard_fits}
    with progress_bar("Fitting members", model.n_estimators, bool(model.verbose)) as advance:
        for fit in as_completed(n_members, loop=tasks.client.loop):
            if fit.status == "error":
                fit.result()  # raises the worker's error
            advance(n_members[fit])
    return shard_fits


def _predict_out_of_bag(
    tasks: TaskGroup, shard_fits: list[_ShardFit], plan: Future, merged: Future, n_rows: int
) -> oob.OOBSample:
    fraction = min(1.0, oob.MAX_SCORED_ROWS / n_rows)
    n_jobs = math.ceil(tasks.n_threads / len(shard_fits))
    samples = [tasks.submit(_predict_shard, *one, plan, merged, fraction, n_jobs) for one in shard_fits]
    return oob.join_oob_samples(tasks.client.gather(samples))


def _merged_bag_plan(
    seed: int, draws_per_row: float | None, n_shards: int, scored: TrainingTable | None
) -> BagPlan:
    """No bag can be drawn from it. Its rows are those of the out-of-bag figures."""
    return BagPlan(
        seed=seed,
        n_rows=1 if scored is None else len(scored.target),
        draws_per_row=draws_per_row,
        weights=None if scored is None else scored.weights,
        groups=None if scored is None else scored.groups,
        fingerprint="",
        n_partitions=n_shards,
    )


# On the workers.


def _total_weights(shard: Shard, plan: ShufflePlan) -> Array:
    """By class. Without classes, the number of rows."""
    if plan.classes is None:
        return np.array([len(shard.target)])
    return np.bincount(shard.target, shard.weights, len(plan.classes))


def _worker_threads(n_wanted: int) -> int:
    """With fewer shards than the cluster has threads, a task takes more than one of its worker's."""
    return min(n_wanted, get_worker().state.nthreads)


def _fit_shard(
    shard: Shard, plan: ShufflePlan, members: range, max_samples: float | None, n_jobs: int
) -> BaggedFit:
    seed = int(np.random.SeedSequence([plan.seed, members.start]).generate_state(1, np.uint64)[0]) >> 1
    model = copy.copy(plan.model).set_params(
        n_estimators=len(members), random_state=seed, max_samples=max_samples, n_jobs=_worker_threads(n_jobs)
    )
    return fit_table(model, plan.as_table(shard), X=shard.X)


def _merge(class_weights: Array | None, first: Any, *others: BaggedFit) -> BaggedFit:
    merged = first.merge(others)
    return merged if class_weights is None else dataclasses.replace(merged, class_weights=class_weights)


def _predict_shard(
    shard: Shard,
    own_fit: BaggedFit,
    members: range,
    plan: ShufflePlan,
    merged: BaggedFit,
    fraction: float,
    n_jobs: int,
) -> oob.OOBSample:
    n_threads = _worker_threads(n_jobs)
    return oob.predict_out_of_bag(shard, plan, merged, members, own_fit.bag_plan, fraction, n_threads)
