"""Passwords, tokens and key files, for either client library."""

import base64
import functools
import json
import os
import re
import ssl
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Callable
from http import HTTPStatus
from pathlib import Path
from typing import Any, NamedTuple

from stream_som.errors import UserError
from stream_som.secret import from_environment
from stream_som.service.kafka.clients.failures import Interrupted
from stream_som.service.kafka.clients.interface import REQUEST_SECONDS
from stream_som.settings.kafka import Kafka

PASSWORD_VARIABLE = "STREAM_SOM_KAFKA_PASSWORD"
KEY_PASSWORD_VARIABLE = "STREAM_SOM_KAFKA_KEY_PASSWORD"
TOKEN_VARIABLE = "STREAM_SOM_KAFKA_TOKEN"

_UNSTATED_LIFE_SECONDS = 60  # a token of unknown life is read again this often
_RENEW_AT = 0.5  # of a token's life


class Token(NamedTuple):
    value: str
    expires_at: float


class Login(NamedTuple):
    mechanism: str  # as the broker knows it; blank without SASL
    password: str
    token: Callable[[], Token] | None
    key_password: str


def login(kafka: Kafka) -> Login:
    """Checks all that can be checked without a broker, since a client hides why it failed."""
    key_password = from_environment(KEY_PASSWORD_VARIABLE)
    _check_files(kafka, key_password)
    if not kafka.security_protocol.startswith("SASL"):
        return Login("", "", None, key_password)
    password = from_environment(PASSWORD_VARIABLE)
    if kafka.sasl_mechanism not in ("OAUTHBEARER", "AWS_MSK_IAM"):
        return Login(kafka.sasl_mechanism, password, None, key_password)
    if token := _token_source(kafka, password):
        token()
    return Login("OAUTHBEARER", "", token, key_password)


def pass_through(kafka: Kafka) -> dict[str, Any]:
    """`kafka.client`, with numbers and booleans that came as text read as such."""
    return {
        key: json.loads(value)
        if isinstance(value, str)
        and re.fullmatch(r"-?[1-9]\d*|0|true|false", value)
        and not re.search("passw|user|secret", key)
        else value
        for key, value in kafka.client.items()
    }


def _check_files(kafka: Kafka, key_password: str) -> None:
    for name in ("ca_file", "cert_file", "key_file"):
        if (path := getattr(kafka, name)) and not Path(path).is_file():
            raise UserError(f"kafka.{name}: {path}: no such file")
    if not kafka.cert_file:
        return
    try:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_cert_chain(kafka.cert_file, kafka.key_file or None, key_password)
    except OSError as error:
        raise UserError(
            f"cannot use kafka.cert_file with kafka.key_file ({error.strerror}); they must be a"
            f" PEM certificate and its key, with any password in {KEY_PASSWORD_VARIABLE}"
        ) from None


def _token_source(kafka: Kafka, password: str) -> Callable[[], Token] | None:
    if kafka.sasl_mechanism == "AWS_MSK_IAM":
        return _renewing(_from_aws, _aws_region(kafka))
    if kafka.oauth_token_url:
        if not kafka.oauth_token_url.startswith(("https://", "http://")):
            raise UserError("kafka.oauth_token_url must start with https://")
        asking = (kafka.oauth_token_url, kafka.username, password, kafka.oauth_scope)
        return _renewing(_from_token_endpoint, *asking)
    if from_environment(TOKEN_VARIABLE):
        return _from_environment
    if kafka.library == "confluent" and any("oauthbearer" in key for key in kafka.client):
        return None  # librdkafka gets its own
    raise UserError(f"OAUTHBEARER needs kafka.oauth_token_url, or a token in {TOKEN_VARIABLE}")


@functools.cache
def _renewing(fetch: Callable[..., Token], *arguments: str) -> Callable[[], Token]:
    """One token for all the connections of this process."""
    token, renew_at = Token("", 0.0), 0.0

    def current() -> Token:
        nonlocal token, renew_at
        if time.time() >= renew_at:
            token = fetch(*arguments)
            renew_at = time.time() + _RENEW_AT * (token.expires_at - time.time())
        return token

    return current


def _from_environment() -> Token:
    """Read each time, since whatever mounts a token's file also renews it."""
    return Token(from_environment(TOKEN_VARIABLE), time.time() + _UNSTATED_LIFE_SECONDS)


def _from_token_endpoint(url: str, client_id: str, client_secret: str, scope: str) -> Token:
    """The client credentials grant of RFC 6749, section 4.4."""
    form = {"grant_type": "client_credentials", **({"scope": scope} if scope else {})}
    pair = ":".join(map(urllib.parse.quote_plus, (client_id, client_secret)))
    request = urllib.request.Request(url, urllib.parse.urlencode(form).encode())
    request.add_unredirected_header(
        "Authorization", f"Basic {base64.b64encode(pair.encode()).decode()}"
    )
    try:
        with urllib.request.urlopen(request, timeout=REQUEST_SECONDS) as reply:
            granted = json.load(reply)
        life = float(granted.get("expires_in", _UNSTATED_LIFE_SECONDS))
        return Token(granted["access_token"], time.time() + life)
    except (OSError, ValueError, KeyError, AttributeError) as error:
        refusals = (HTTPStatus.BAD_REQUEST, HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
        if isinstance(error, urllib.error.HTTPError) and error.code in refusals:
            raise UserError(
                f"kafka.oauth_token_url refused the login ({error}); check kafka.username,"
                f" {PASSWORD_VARIABLE} and kafka.oauth_scope"
            ) from None
        raise Interrupted(f"kafka.oauth_token_url gave no token ({error})") from None


def _aws_region(kafka: Kafka) -> str:
    in_address = re.search(r"\.([a-z0-9-]+)\.amazonaws\.com", kafka.bootstrap_servers)
    if region := kafka.aws_region or (in_address and in_address[1]) or os.getenv("AWS_REGION"):
        return region
    raise UserError("AWS_MSK_IAM needs kafka.aws_region")


def _from_aws(region: str) -> Token:
    try:
        from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
        from botocore.exceptions import BotoCoreError, ClientError  # type: ignore[import-untyped]
    except ImportError:
        raise UserError("AWS_MSK_IAM needs stream-som's msk extra; install it") from None
    try:
        value, expires_at_ms = MSKAuthTokenProvider.generate_auth_token(region)
    except (BotoCoreError, ClientError) as error:
        raise Interrupted(f"cannot sign in to AWS ({error})") from None
    return Token(value, expires_at_ms / 1000)
