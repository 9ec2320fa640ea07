"""Where and how to connect: from the connection string, a secret, option files and the environment."""

from __future__ import annotations

import os
import ssl
from collections.abc import Mapping
from typing import Any

from duckfed.errors import ConfigurationError
from duckfed.settings import check_names, parse_boolean, parse_number

from ..addresses import merge, parse_target
from .option_files import read_option_files

_TLS_FILES = ("ssl_ca", "ssl_capath", "ssl_cert", "ssl_key", "ssl_crl", "ssl_crlpath")
_KNOWN = (
    *("host", "port", "user", "password", "database", "socket", "connect_timeout", "option_file", "option_group"),
    *("ssl", "ssl_mode", "ssl_cipher", "ssl_verify_cert", "ssl_verify_identity", *_TLS_FILES),
    # Taken so that existing strings work. Text always travels as UTF-8, uncompressed.
    *("charset", "compress", "compression"),
)
_SYNONYMS = {
    "hostname": "host",
    "username": "user",
    "passwd": "password",
    "db": "database",
    "dbname": "database",
    "unix_socket": "socket",
    "sslmode": "ssl_mode",
    "usessl": "ssl",
    "ssl_verify_server_cert": "ssl_verify_identity",
    "ssl_check_hostname": "ssl_verify_identity",
    "read_default_file": "option_file",
    "defaults_file": "option_file",
    "read_default_group": "option_group",
}
PARAMETERS = (*_KNOWN, *_SYNONYMS)

_ENVIRONMENT = {
    "host": "MYSQL_HOST",
    "port": "MYSQL_TCP_PORT",
    "user": "MYSQL_USER",
    "password": "MYSQL_PWD",
    "database": "MYSQL_DATABASE",
    "socket": "MYSQL_UNIX_PORT",
}
_SSL_MODES = ("disabled", "preferred", "required", "verify_ca", "verify_identity")
_USUAL_SOCKETS = ("/run/mysqld/mysqld.sock", "/var/lib/mysql/mysql.sock", "/tmp/mysql.sock")


class Settings:
    def __init__(self, target: str, secret: Mapping[str, str], options: Mapping[str, str]) -> None:
        given = merge([secret, parse_target(target), options], _SYNONYMS, _KNOWN)
        from_files = read_option_files(given.get("option_file"), given.get("option_group"))
        environment = {name: os.environ[variable] for name, variable in _ENVIRONMENT.items() if variable in os.environ}
        # Option files also hold what only other programs understand.
        values = merge(
            [environment, {key: from_files[key] for key in PARAMETERS if key in from_files}], _SYNONYMS, _KNOWN
        )
        values |= given
        self.database = values.get("database")
        mode = _ssl_mode(values)
        self.tls = None if mode == "disabled" else _tls_context(mode, values)
        self.requires_tls = mode not in ("disabled", "preferred")
        self._timeout = values.get("connect_timeout")
        self._arguments: dict[str, Any] = {
            "user": values.get("user"),
            "password": values.get("password", "").encode(),
            "database": self.database,
            **_address(values, given),
            "ssl": self.tls if self.requires_tls else None,
        }

    def arguments(self, timeout: float) -> dict[str, Any]:
        """For `pymysql.connect`."""
        timeout = parse_number("connect_timeout", self._timeout, float) if self._timeout else timeout
        return {**self._arguments, "connect_timeout": timeout, "read_timeout": timeout, "write_timeout": timeout}


def _address(values: Mapping[str, str], given: Mapping[str, str]) -> dict[str, Any]:
    host = values.get("host", "localhost")
    if "socket" in given or host.startswith("/"):
        return {"unix_socket": given.get("socket", host)}
    # As in the mysql client, localhost means the socket, unless a port is asked for.
    if host == "localhost" and "port" not in given:
        usual = () if "port" in values else _USUAL_SOCKETS
        for path in filter(os.path.exists, [values["socket"]] if "socket" in values else usual):
            return {"unix_socket": path}
    return {"host": host, "port": parse_number("port", values.get("port", 3306), int, most=65535)}


def _ssl_mode(values: Mapping[str, str]) -> str:
    switches = {name: parse_boolean(name, values[name]) for name in _KNOWN if name in values and _is_switch(name)}
    if "ssl_mode" in values:
        mode = values["ssl_mode"].lower().replace("-", "_")
        check_names([mode], _SSL_MODES, "ssl_mode")
        return mode
    if switches.get("ssl_verify_identity"):
        return "verify_identity"
    if switches.get("ssl_verify_cert") or "ssl_ca" in values or "ssl_capath" in values:
        return "verify_ca"
    if "ssl" in switches:
        return "required" if switches["ssl"] else "disabled"
    return "required" if "ssl_cert" in values else "preferred"


def _is_switch(name: str) -> bool:
    return name == "ssl" or name.startswith("ssl_verify")


def _tls_context(mode: str, values: Mapping[str, str]) -> ssl.SSLContext:
    files = {name: os.path.expanduser(values[name]) for name in _TLS_FILES if name in values}
    for name, path in files.items():
        if not os.path.exists(path):
            raise ConfigurationError(f"{name} names {path}, which does not exist")
    try:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = mode == "verify_identity"
        if not mode.startswith("verify"):
            context.verify_mode = ssl.CERT_NONE
        elif "ssl_ca" in files or "ssl_capath" in files:
            context.load_verify_locations(files.get("ssl_ca"), files.get("ssl_capath"))
        else:
            context.load_default_certs()
        if "ssl_crl" in files or "ssl_crlpath" in files:
            context.load_verify_locations(files.get("ssl_crl"), files.get("ssl_crlpath"))
            context.verify_flags |= ssl.VERIFY_CRL_CHECK_LEAF
        if "ssl_cert" in files:
            context.load_cert_chain(files["ssl_cert"], files.get("ssl_key"))
        if "ssl_cipher" in values:
            context.set_ciphers(values["ssl_cipher"])
    except OSError as error:
        raise ConfigurationError(f"The TLS settings cannot be used: {error}") from None
    return context
