"""C4.5 beside Weka's J48, both at their defaults on one thread. J48 is timed by its own clock."""

import re
import subprocess
import tempfile
from pathlib import Path

import pandas as pd

import bagwood
from benchmarks.measuring import Reported, print_table, warm_race, with_means
from benchmarks.tables import Table, Tables

TABLES = ["adult", "bank_marketing", "letter", "magic_gamma", "spam", "soybean", "classes_20000"]
_WEKA = Path("/usr/share/java/weka.jar")


class J48:
    """Its build time leaves out starting Java and reading the file."""

    def __init__(self, table: Table, path: Path) -> None:
        self._path = path
        columns, header = {}, ["@relation table"]
        for place, column in enumerate([*(column for _, column in table.frame.items()), pd.Series(table.y)]):
            if place < table.frame.shape[1] and pd.api.types.is_numeric_dtype(column):
                kind, columns[place] = "numeric", column.astype(float)
            else:
                codes, levels = pd.factorize(column.astype(object), sort=True)
                kind = "{" + ",".join(map(str, range(len(levels)))) + "}"
                columns[place] = pd.Series(codes, dtype="Int64").mask(codes < 0)
            header.append(f"@attribute x{place} {kind}")
        rows = pd.DataFrame(columns).to_csv(header=False, index=False, na_rep="?")
        path.write_text("\n".join([*header, "@data", rows]))

    def fit(self) -> Reported:
        command = ["java", "-cp", _WEKA, "weka.classifiers.trees.J48", "-t", self._path, "-no-cv"]
        output = subprocess.check_output(command, text=True)
        self.n_leaves = int(re.search(r"Number of Leaves\s*:\s*(\d+)", output)[1])
        return Reported(re.search(r"Time taken to build model: ([\d.]+)", output)[1])


def compare(table: Table, folder: str) -> dict[str, object]:
    c45, id3 = bagwood.C45Classifier(n_jobs=1), bagwood.ID3Classifier(n_jobs=1)
    contestants = {
        "C4.5, s": lambda: c45.fit(table.frame, table.y),
        "ID3, s": lambda: id3.fit(table.frame, table.y),
    }
    if not _WEKA.exists():
        return {"table": table.name} | warm_race(contestants)
    j48 = J48(table, Path(folder, "table.arff"))
    times = warm_race(contestants | {"J48, s": j48.fit})
    return {
        "table": table.name,
        **times,
        "J48 / C4.5": times["J48, s"] / times["C4.5, s"],
        "leaves": c45.get_n_leaves(),
        "J48's leaves": j48.n_leaves,
    }


def run(tables: Tables) -> None:
    with tempfile.TemporaryDirectory() as folder:
        print_table(with_means([compare(table, folder) for table in tables.each(TABLES)], "J48 / C4.5"))
