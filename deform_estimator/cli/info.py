"""`deform-estimator info`."""

from deform_estimator.cli.arguments import ModelName
from deform_estimator.cli.output import JsonFlag, print_summary


def command(
    model: ModelName,
    as_json: JsonFlag = False,
) -> None:
    """Describe a model: its mesh, its markers in id order, and the errors measured in training."""
    from deform_estimator.core.storage import load_model
    from deform_estimator.workflow.summary import describe

    print_summary(describe(load_model(model)), as_json)
