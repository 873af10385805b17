"""Errors meant for people. Each message names the cause and the remedy."""


class CvrflowError(Exception):
    exit_status = 1


class InputError(CvrflowError, ValueError):
    """Bad usage, or input that cannot be read."""

    exit_status = 2


class ValidationError(CvrflowError):
    """The data was read, but is not fit to train on."""


class ServiceError(CvrflowError):
    """A server cannot be started or reached, or refuses."""
