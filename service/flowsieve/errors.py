"""Errors whose message is meant for the user: it names the cause and says what to do."""


class FlowsieveError(Exception):
    """The edges print or return these as they are, with no traceback."""


class UnreadableFlows(FlowsieveError):
    """A file or request body is not a table of flows."""


class WrongColumns(FlowsieveError):
    """The flows lack a column that the model needs, or hold it twice."""


class MissingProgram(FlowsieveError):
    """Reading these flows needs a program that is not installed."""


class UnreadableTimes(FlowsieveError):
    """A column of times is in an unknown format, or could be in either of two."""


class UnclearLabels(FlowsieveError):
    """It is not plain which labels mean an attack."""


class WrongMeter(FlowsieveError):
    """The flows were measured by another meter than the model's."""


class TooLarge(FlowsieveError):
    """The input is past a stated limit."""


class TooFewFlows(FlowsieveError):
    """There is not enough ordinary traffic to train on."""


class BadBundle(FlowsieveError):
    """A model bundle is missing, damaged or from a newer release."""


class NotFound(FlowsieveError):
    """No verdict, incident or model has that id."""


class Conflict(FlowsieveError):
    """The request is sound, but the service's present state does not allow it."""


class StoreUnavailable(FlowsieveError):
    """The store could not be read or written. Trying again later may work."""
