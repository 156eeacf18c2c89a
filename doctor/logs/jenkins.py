"""Fetching the console log of a Jenkins build. The token goes to that build's server only."""

import base64
import http.client
import os
import re
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any
from urllib.parse import SplitResult, unquote, urlsplit, urlunsplit

from envs.support.errors import InfrastructureError, UsageError

TIMEOUT_SECONDS = 30
_BUILD = r"(.*/job/[^/]+(?:/[^/]+=[^/]+)?/(?:\d+|last\w*Build))(?:/(?!artifact/|job/).*)?"
_BLUE_OCEAN = r"(.*)/blue/organizations/[^/]+/([^/]+)/detail/([^/]+)/(\d+)(?:/.*)?"
_HOW_TO_LOG_IN = "Set JENKINS_USER and JENKINS_TOKEN (an API token), and JENKINS_URL if it differs."


@contextmanager
def open_console(url: str) -> Iterator[tuple[str, IO[bytes]]]:
    """The log's name, which holds no secret, and its content."""
    try:
        typed = urlsplit(url)
        bare = typed._replace(netloc=typed.netloc.rpartition("@")[2], fragment="")
        target = bare._replace(path=console_path(typed.path))
        login = _Login(_origin(target), _authorization(typed))
    except ValueError:
        raise UsageError("not a valid URL: check its host and port") from None
    name = urlunsplit(target._replace(query=""))
    with _fetch(name, urlunsplit(target), login) as response:
        if response.headers.get_content_type() == "text/html":
            raise UsageError(f"{name}: a web page, not a log. Is it a login page? {_HOW_TO_LOG_IN}")
        yield name, response
        if response.length:
            raise InfrastructureError(f"{name}: the download was cut short")


def console_path(path: str) -> str:
    """Where the plain log is, for any page of a build or job. Other paths stay as they are."""
    if blue := re.fullmatch(_BLUE_OCEAN, path):
        top, pipeline, branch, number = blue.groups()
        jobs = re.split("(?i)%2F", pipeline)
        jobs += [] if branch == jobs[-1] else [branch.replace("%", "%25")]
        return f"{top}/job/{'/job/'.join(jobs)}/{number}/consoleText"
    if build := re.fullmatch(_BUILD, path):
        return f"{build[1]}/consoleText"
    if re.fullmatch(r".*/job/[^/]+/?", path):
        return f"{path.rstrip('/')}/lastBuild/consoleText"
    return path


def _origin(url: SplitResult) -> tuple[str, str | None, int]:
    return url.scheme, url.hostname, url.port or (443 if url.scheme == "https" else 80)


def _authorization(url: SplitResult) -> str | None:
    if url.password:
        user, token = unquote(url.username or ""), unquote(url.password)
    else:
        user = (
            url.username or os.environ.get("JENKINS_USER") or os.environ.get("JENKINS_USER_ID", "")
        )
        token = (os.environ.get("JENKINS_TOKEN") or os.environ.get("JENKINS_API_TOKEN", "")).strip()
        if not token or not _is_own_jenkins(url):
            return None
    pair = f"{user}:{token}" if user else token
    if ":" not in pair:
        raise UsageError("JENKINS_TOKEN is set, but Jenkins also needs its owner in JENKINS_USER")
    return f"Basic {base64.b64encode(os.fsencode(pair)).decode()}"


def _is_own_jenkins(url: SplitResult) -> bool:
    if server := os.environ.get("JENKINS_URL"):
        return _origin(urlsplit(server)) == _origin(url)
    return "/job/" in console_path(url.path)


class _Login(urllib.request.BaseHandler):
    """Adds the token to each request for one origin, so that no redirect carries it elsewhere."""

    def __init__(self, origin: tuple[str, str | None, int], authorization: str | None) -> None:
        self._origin, self._authorization = origin, authorization

    def http_request(self, request: urllib.request.Request) -> urllib.request.Request:
        if self._authorization and _origin(urlsplit(request.full_url)) == self._origin:
            request.add_unredirected_header("Authorization", self._authorization)
        return request

    https_request = http_request


def _fetch(name: str, url: str, login: _Login) -> Any:
    try:
        return urllib.request.build_opener(login).open(url, timeout=TIMEOUT_SECONDS)
    except urllib.error.HTTPError as error:
        # Jenkins answers 404 for a job that the user may not see.
        hint = f" {_HOW_TO_LOG_IN}" if error.code in (401, 403, 404) else ""
        raise UsageError(f"{name}: the server answered HTTP {error.code}.{hint}") from None
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise InfrastructureError(f"{name}: {getattr(error, 'reason', error)}") from None
