"""The errors that bad input causes. Each message names the cause and, where it can, the remedy."""


class DeformError(Exception):
    """The base error: a command prints it and exits with 2, and a node logs it and goes on."""


class FileError(DeformError):
    """A file is missing, damaged, too large, too new or cannot be written."""


class RecipeError(DeformError):
    """A recipe is malformed, or describes something that cannot be built."""


class ShapeError(DeformError):
    """A shape cannot be meshed, or a region does not fit it."""


class SolverError(DeformError):
    """No stable equilibrium was found."""


class SteeringError(DeformError):
    """A grip, a goal or an estimate cannot be used to predict or to steer."""


class CameraError(DeformError):
    """An image or a calibration cannot be used."""


class ObservationError(DeformError):
    """Observed points are malformed, or do not belong to the model."""


class RegistrationError(DeformError):
    """The object's pose cannot be found from the markers."""


class MissingExtraError(DeformError):
    """An optional dependency is not installed."""


class CaptureError(DeformError):
    """The images do not show one whole, still object."""
