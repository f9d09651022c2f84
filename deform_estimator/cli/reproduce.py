"""deform-estimator reproduce"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from deform_estimator.cli.output import JsonFlag, print_summary, progress_bar


def command(
    output: Annotated[
        Path, Option("--output", "-o", file_okay=False, help="The folder; a run resumes in it.")
    ] = Path("out/paper"),
    names: Annotated[
        list[str] | None, Option("--set", help="RPP1, Liver1, RPP6 or Liver6; all by default.")
    ] = None,
    quick: Annotated[bool, Option("--quick", help="Run every step at a small size.")] = False,
    folds: Annotated[
        int, Option(min=1, max=5, help="Under 5, only the cross-validation runs.")
    ] = 5,
    repeats: Annotated[int, Option(min=1, max=100, help="Rounds of folds; the paper ran 10.")] = 1,
    widths: Annotated[
        int | None, Option(min=2, max=50, help="Widths to try for each hidden layer; 6 by default.")
    ] = None,
    device: Annotated[str, Option(help="auto, cpu or cuda.")] = "auto",
    jobs: Annotated[int | None, Option(min=1, help="Processes; one a core by default.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Rerun the experiments of arXiv 1711.10157, and write its table and figures."""
    from deform_estimator.learning.paper import choose_device
    from deform_estimator.paper.figures import write_figures
    from deform_estimator.paper.plan import FOLDS, QUICK, Effort
    from deform_estimator.paper.run import reproduce
    from deform_estimator.paper.sets import SETS, find_set
    from deform_estimator.paper.tables import write_tables

    sets = list(dict.fromkeys(find_set(name) for name in names)) if names else list(SETS)
    effort = QUICK if quick else Effort()
    effort = replace(effort, folds=min(folds, effort.folds), studies=folds == FOLDS)
    effort = replace(effort, repeats=repeats, sweep_widths=widths or effort.sweep_widths)
    with progress_bar() as progress:
        results = reproduce(
            sets, effort, output / "work", str(choose_device(device)), jobs, progress
        )
    rows = write_tables(results, output)
    write_figures(results, output)
    if as_json:
        print_summary({"output": output, "table": rows}, as_json)
    else:
        print((output / "table.md").read_text(encoding="utf-8"), end="")
