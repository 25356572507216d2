"""What can go wrong."""


class Error(Exception):
    """The base of gpureel's exceptions. Its message names the cause, and is safe to print."""

    __module__ = "gpureel"


class ReadError(Error):
    """A file is missing, damaged or not a trace."""

    __module__ = "gpureel"


class WriteError(Error):
    """An output exists already, or cannot be written."""

    __module__ = "gpureel"


class UsageError(Error, ValueError):
    """The request makes no sense, as with bad SQL or a launch that the file lacks."""

    __module__ = "gpureel"


class UnavailableError(Error):
    """The request is sound, and cannot be met on this machine or with this file."""

    __module__ = "gpureel"


class TooLateError(UnavailableError):
    """The GPU was in use before ``gpureel.prepare`` was called."""

    __module__ = "gpureel"


class TraceWarning(UserWarning):
    """A result lacks something: events were lost, a capture cannot be replayed, or a file was left out."""

    __module__ = "gpureel"
