"""The service's errors, each with the HTTP status that reports it."""

from recengine.errors import InvalidInputError, RecengineError


class ServiceError(RecengineError):
    status = 500


class UnauthorizedError(ServiceError):
    status = 401


class ForbiddenError(ServiceError):
    status = 403


class NotFoundError(ServiceError):
    status = 404


class WrongMethodError(ServiceError):
    status = 405


class ConflictError(ServiceError):
    status = 409


class TooLargeError(ServiceError):
    status = 413


class TooManyError(ServiceError):
    status = 429


class UnsupportedError(ServiceError):
    status = 501


class UnavailableError(ServiceError):
    """Storage cannot be reached. The same call may work later."""

    status = 503


class ArtifactError(UnavailableError):
    """The artifact store is full, or lacks a file. Trying again at once will not help."""


def status_of(error: RecengineError) -> int:
    if isinstance(error, ServiceError):
        return error.status
    return 400 if isinstance(error, InvalidInputError) else 500
