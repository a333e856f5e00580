"""What a failed request to S3 means: whether to try again, whether it may still land, and what to tell the user."""

from __future__ import annotations

from typing import Any

from botocore import exceptions as boto

from workspace.backends.base import Missing
from workspace.backends.objects import Changed, UnsupportedHeader
from workspace.errors import Denied, InvalidInput, NotFound, Unavailable

_CREDENTIALS_HINT = "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, AWS_PROFILE, or `storage_options`."
_REJECTED_CODES = {
    "InvalidAccessKeyId",
    "SignatureDoesNotMatch",
    "ExpiredToken",
    "InvalidToken",
    "InvalidClientTokenId",
}
_TRANSIENT_CODES = {"RequestTimeout", "BadDigest", "XAmzContentSHA256Mismatch", "IncompleteBody", "InternalError"}
_CREDENTIAL_ERRORS = (
    boto.NoCredentialsError,
    boto.PartialCredentialsError,
    boto.CredentialRetrievalError,
    boto.ProfileNotFound,
    boto.TokenRetrievalError,
    boto.SSOError,
)


class PastTheEnd(Exception):
    """A range starts where the object has ended."""


class UploadGone(Unavailable):
    """An upload in parts was finished or aborted."""


class Contended(Unavailable):
    """An upload in parts could not be completed, because another request for its key was under way."""


def cause(error: Exception) -> Exception:
    """s3fs wraps the server's answer in an `OSError` that does not tell the cases apart."""
    return error.__cause__ if isinstance(error.__cause__, boto.ClientError) else error


def is_transient(error: Exception) -> bool:
    """Whether the same request may succeed if it is sent again."""
    if isinstance(error, boto.ClientError):
        code, status, _ = _parse_answer(error)
        return code in _TRANSIENT_CODES or status in (408, 409, 429) or (status >= 500 and status != 501)
    final = (*_CREDENTIAL_ERRORS, boto.ValidationError, boto.ParamValidationError, boto.SSLError)
    return not (isinstance(error, final) or _is_bad_header(error))


def is_an_answer(error: Exception) -> bool:
    return isinstance(error, boto.ClientError)


def is_conflict(error: Exception) -> bool:
    """Whether the server answered 409."""
    return isinstance(error, boto.ClientError) and _parse_answer(error)[1] == 409


def may_still_land(error: Exception) -> bool:
    """Whether the request may be on its way yet, as it may without an answer, or with one from a gateway."""
    if isinstance(error, boto.ClientError):
        _, status, _ = _parse_answer(error)
        return status in (500, 502, 504)
    return is_transient(error)


def explain(error: Exception, location: str, server: str, *, writing: bool) -> Exception:
    """The exception to raise in place of botocore's."""
    if isinstance(error, _CREDENTIAL_ERRORS):
        return Denied(f"There are no usable credentials for {location}: {_first_line(error)}.", _CREDENTIALS_HINT)
    if isinstance(error, boto.ParamValidationError | boto.ValidationError):
        detail = " ".join(str(error).partition("\n")[2].split())[:120] or _first_line(error)
        return InvalidInput(f"{location} or a setting is not valid: {detail}.", "write it as s3://bucket/folder.")
    if _is_bad_header(error):
        return Denied(f"The credentials for {location} have a line break in them.", _CREDENTIALS_HINT)
    if not isinstance(error, boto.ClientError):
        return Unavailable(
            f"Cannot reach {server or 'the server'} for {location}: {_first_line(error)}.",
            "check the network, and the endpoint in AWS_ENDPOINT_URL or `storage_options`.",
        )
    return _explain_answer(error, location, server, writing=writing)


def _explain_answer(error: Exception, location: str, server: str, *, writing: bool) -> Exception:
    code, status, detail = _parse_answer(error)
    if code in ("NoSuchKey", "404"):
        return Missing(location)
    if status == 412:
        return Changed()
    if status == 416:
        return PastTheEnd()
    if code == "NoSuchBucket":
        return NotFound(f"The bucket of {location} does not exist at {server}.", "create it, or check its name.")
    if code in _REJECTED_CODES:
        return Denied(f"{server} rejects the credentials for {location} ({code}).", _CREDENTIALS_HINT)
    if code == "RequestTimeTooSkewed":
        return Denied(f"{server} refuses requests, as this machine's clock is far from its own.", "set the clock.")
    if status in (401, 403):
        needs = "s3:PutObject and s3:DeleteObject" if writing else "s3:GetObject and s3:ListBucket"
        return Denied(
            f"These credentials have no permission to {'write to' if writing else 'read'} {location} ({code}).",
            f"that needs {needs}.",
        )
    message = f"{server} answers {status} for {location}: {detail}."
    if is_transient(error):
        return Unavailable(message, "try again later.")
    if code == "NoSuchUpload":
        return UploadGone(message, "try again later.")
    kind = UnsupportedHeader if status == 501 else InvalidInput
    return kind(message, "check the location, the endpoint and the region.")


def message_and_hint(failure: Exception) -> tuple[str, str]:
    return getattr(failure, "message", str(failure)), getattr(failure, "hint", "")


def _is_bad_header(error: Exception) -> bool:
    return isinstance(error, boto.HTTPClientError) and isinstance(error.kwargs.get("error"), ValueError)


def _parse_answer(error: Any) -> tuple[str, int, str]:
    """The server's error code, HTTP status and message."""
    fields = error.response.get("Error", {})
    code = str(fields.get("Code", ""))
    status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 500)
    message = " ".join(str(fields.get("Message") or code).split())
    return code, status, message[:300].rstrip(".")


def _first_line(error: Exception) -> str:
    """The first line of what a library says, without the address of the request."""
    return str(error).partition("\n")[0].partition(': "http')[0].rstrip(".: ")[:300] or type(error).__name__
