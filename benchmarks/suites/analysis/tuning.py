"""The tuned forests' held-out loss beside the best peer's default, and their time beside a default fit."""

from functools import partial

import bagwood
from benchmarks.measuring import print_table, race, with_means
from benchmarks.suites.forests.forest_accuracy import default_forest, held_out_loss, peer_losses
from benchmarks.tables import Table, Tables


def tuned_forest(table: Table):
    return (bagwood.TunedForestClassifier if table.has_classes else bagwood.TunedForestRegressor)(
        random_state=0
    )


def run(tables: Tables) -> None:
    recorded, rows = peer_losses(tables), []
    for table in tables.each(recorded):
        loss, training, model = held_out_loss(table, tuned_forest), table.folds() > 0, tuned_forest(table)
        data = table.frame[training], table.y[training]
        times = race(
            {"default": partial(default_forest(table).fit, *data), "tuned": partial(model.fit, *data)},
            turns=3 if training.sum() < 5000 else 1,
        )
        ratios = {
            "over the best peer's": loss / min(recorded[table.name].values()),
            "time over a default fit's": times["tuned"] / times["default"],
        }
        rows.append(
            {
                "table": table.name,
                "cuts, m, leaf": ", ".join(map(str, model.best_params_.values())),
                "loss": loss,
            }
            | ratios
        )
    print_table(with_means(rows, "over the best peer's", "time over a default fit's"))
