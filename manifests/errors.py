"""Errors that users are meant to read: each names the place, the cause and the way out."""

import difflib
import errno
from collections.abc import Iterable


class LstmrError(Exception):
    """The work failed although the call was right. Exit status 1."""

    exit_status = 1


class InputError(LstmrError):
    """A wrong call or unusable input. Exit status 2."""

    exit_status = 2


def suggest(wrong: str, known: Iterable[str]) -> str:
    """A sentence that offers the closest known name, or else all of them."""
    names = sorted(known)
    close = difflib.get_close_matches(wrong.lower(), names, n=1)
    return f'Did you mean "{close[0]}"?' if close else f"Choose from: {', '.join(names) or '(none)'}."


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def explain(error: Exception) -> str:
    """An error's message. The system's own get their file first, in place of "[Errno 28]"."""
    if not (isinstance(error, OSError) and error.strerror):
        return str(error)
    message = f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if error.errno not in (errno.ENOSPC, errno.EDQUOT):
        return message
    place = "that disk" if error.filename else "the disk of WORK, of the output or of the temporary folder"
    return f"{message} Make room on {place}, and run the command again."


def check_format(found: object, newest: int, place: object) -> None:
    """Refuse a stored file whose format version this release does not know."""
    if found is None:
        raise InputError(f"{place} has no format version, so lstmr did not write it.")
    if type(found) is not int:
        raise InputError(
            f"{place}: format is {found!r:.40}, but must be a whole number without quotes, such as {newest}."
        )
    if found > newest:
        raise InputError(
            f"{place} has format {found}, which is newer than this lstmr reads ({newest}). Upgrade lstmr."
        )
