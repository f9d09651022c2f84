"""The paper's Table I and our further tables, as CSV and Markdown."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from deform_estimator.core.files import whole_file
from deform_estimator.paper.contenders import CONTENDERS, FOR_NOISE
from deform_estimator.paper.scoring import NOISES, Results, rmse
from deform_estimator.workflow.tables import write_table

Row = dict[str, str | int | float]

MM = 1000


def write_tables(results: Sequence[Results], folder: Path) -> list[Row]:
    """Write each table as CSV and all of them as table.md. Return the rows of Table I."""
    tables = {
        "table": ("Table I: cross-validation without noise", _table_one),
        "noise": ("Vertex RMSE with noise, or with one marker hidden", _noise),
        "regions": ("A contact region left out of training", _regions),
        "schemes": ("Newton against the 1,000-step scheme", _schemes),
    }
    sections = []
    for name, (title, rows_of) in tables.items():
        if rows := [row for each in results for row in rows_of(each)]:
            write_table(folder / f"{name}.csv", list(rows[0]), (row.values() for row in rows))
            sections.append(f"## {title}\n\n{_markdown(rows)}")
    with whole_file(folder / "table.md") as draft:
        draft.write_text("\n".join(sections), encoding="utf-8")
    return [row for each in results for row in _table_one(each)]


def _table_one(results: Results) -> Iterator[Row]:
    percent = 100 / results.largest_move
    for network in CONTENDERS:
        scores = results.of("folds", network)
        coordinate = rmse(scores) / 3**0.5
        largest = float(np.mean([score.largest.mean() for score in scores]))
        yield {
            "set": results.name,
            "network": network,
            "samples": len(results.dataset.samples),
            "rmse_coordinate_mm": MM * coordinate,
            "rmse_vertex_mm": MM * rmse(scores),
            "mean_error_percent": percent * float(np.mean([each.mean.mean() for each in scores])),
            "rmse_coordinate_percent": percent * coordinate,
            "largest_error_mm": MM * largest,
            "largest_error_percent": percent * largest,
            "largest_move_mm": MM * results.largest_move,
            "observed": len(results.layout.on_object),
            "free_vertices": len(results.dataset.body.free),
            "failed": results.dataset.failed,
            "folds": len(scores),
        }


def _noise(results: Results) -> Iterator[Row]:
    columns = [*(f"noise_{MM * noise:g}_mm" for noise in NOISES), "one_hidden_mm"]
    for network in CONTENDERS | FOR_NOISE:
        if scores := results.of("folds", network) + results.of("noise", network):
            errors = MM * np.mean([score.disturbed for score in scores], axis=0)
            row: Row = {"set": results.name, "network": network, "exact_mm": MM * rmse(scores)}
            yield row | dict(zip(columns, errors.tolist(), strict=True))


def _regions(results: Results) -> Iterator[Row]:
    for network in CONTENDERS | FOR_NOISE:
        if scores := results.of("region", network):
            errors = [MM * rmse([score]) for score in scores]
            yield {
                "set": results.name,
                "network": network,
                "regions": len(errors),
                "rmse_vertex_mm": float(np.mean(errors)),
                "best_region_mm": min(errors),
                "worst_region_mm": max(errors),
            }


def _schemes(results: Results) -> Iterator[Row]:
    if not results.schemes:
        return
    newton, stepped = (results.schemes[method].samples for method in ("newton", "incremental"))
    targets = [np.column_stack([each.patch, each.motion]) for each in (newton, stepped)]
    gaps, partners = KDTree(targets[1]).query(targets[0])
    both = gaps < 1e-7
    differences = newton.displacements[both] - stepped.displacements[partners[both]]
    squares = (differences[:, results.dataset.body.free] ** 2).sum(axis=2)
    each_rms = MM * np.sqrt(squares.mean(axis=1))
    yield {
        "set": results.name,
        "targets": int(both.sum()),
        "median_difference_mm": float(np.median(each_rms)),
        "largest_difference_mm": float(each_rms.max()),
        "paper_on_newton_mm": MM * rmse(results.of("newton", "paper")),
        "paper_on_incremental_mm": MM * rmse(results.of("incremental", "paper")),
    }


def _markdown(rows: list[Row]) -> str:
    lines = [[name.replace("_", " ") for name in rows[0]], ["---"] * len(rows[0])]
    lines += [[_cell(value) for value in row.values()] for row in rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _cell(value: str | int | float) -> str:
    return f"{float(f'{value:.3g}'):g}" if isinstance(value, float) else str(value)
