"""A folder with all that Mosquitto needs to serve one network, by mosquitto.conf(5).

Passwords and the certificate are made once and then kept, so it can be written again at any time.
"""

import hashlib
import secrets
import subprocess
from base64 import b64encode
from collections.abc import Iterator, Sequence
from ipaddress import ip_address
from pathlib import Path

from agentd import durable, limits
from agentd.errors import AgentdError, UsageError, some
from agentd.network import Network
from agentd.network.brokers import Broker
from agentd.network.text import read_text
from agentd.provision.addresses import is_loopback
from agentd.provision.logins import Login, plan_logins

_PACKET_BYTES = limits.FRAME_BYTES + 512  # room for the topic
_CERTIFICATE_DAYS = 7300
_HASH_ROUNDS = 101  # as mosquitto_passwd; the passwords are random, so more would add nothing
_NOTICE = "# Written by `agentd broker-config`, which overwrites any edit.\n"
_SETTINGS = """\
allow_anonymous false
password_file {home}/passwd
acl_file {home}/acl
max_packet_size {packet_bytes}
set_tcp_nodelay true
"""
_LISTENER = """
listener {address}
certfile {home}/broker.crt
keyfile {home}/broker.key
# A client that takes another's id evicts it, so the id is the login.
use_username_as_clientid true
"""


def write_broker_folder(
    network: Network, folder: Path, home: Path, only: Sequence[Broker]
) -> Iterator[str]:
    """Write it, saying what changes. Mosquitto will find the files in `home`."""
    every = only or [broker for member in network.members for broker in member.brokers]
    brokers = [broker for broker in dict.fromkeys(every) if broker.tls]
    if not brokers:
        problem = 'none uses TLS; above the first [table], write brokers = ["mqtts://hub.local"]'
        raise UsageError("--broker: give mqtts://") if only else network.error("brokers", problem)
    if not str(home).isprintable():
        raise UsageError(f"{home}: Mosquitto cannot be given a path with a control character")
    logins = plan_logins(network, folder / "logins.toml")
    with durable.writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        yield from _certify(network, folder, list(dict.fromkeys(b.host for b in brokers)))
        yield from _issue_passwords(folder / "passwords", {login.password_of for login in logins})
        entries = (_passwd_entry(login, folder / "passwords") for login in logins)
        durable.replace(folder / "passwd", "".join(entries))
        durable.replace(folder / "acl", _NOTICE + "".join(map(_acl_entry, logins)), 0o640)
        durable.replace(folder / "agentd.conf", _configuration(brokers, home), 0o644)


def _configuration(brokers: Sequence[Broker], home: Path) -> str:
    public = {broker.port for broker in brokers if not is_loopback(broker)}
    addresses = {b.port: f"{b.port}" if b.port in public else f"{b.port} {b.host}" for b in brokers}
    listeners = (_LISTENER.format(address=address, home=home) for address in addresses.values())
    return _NOTICE + _SETTINGS.format(home=home, packet_bytes=_PACKET_BYTES) + "".join(listeners)


def _acl_entry(login: Login) -> str:
    rights = [*(f"read {topic}" for topic in login.read), *(f"write {t}" for t in login.write)]
    return f"\nuser {login.name}\n" + "".join(f"topic {right}\n" for right in rights)


def _issue_passwords(folder: Path, logins: set[str]) -> Iterator[str]:
    folder.mkdir(0o700, exist_ok=True)
    issued = {path.stem: path for path in folder.glob("*.password")}
    if new := sorted(logins - issued.keys()):
        for login in new:
            durable.create(folder / f"{login}.password", secrets.token_urlsafe(24) + "\n", 0o600)
        yield f"new passwords in {folder}: {some(new, 12)}"
    if gone := sorted(issued.keys() - logins):
        for login in gone:  # or an agent that later takes the name would have the old password
            issued[login].unlink()
        yield f"revoked: {some(gone, 12)}"


def _passwd_entry(login: Login, passwords: Path) -> str:
    path = passwords / f"{login.password_of}.password"
    if not (password := read_text(path, 2**20).rstrip("\n")):
        raise AgentdError(f"{path}: it is empty; delete it, and a new password is made")
    salt = secrets.token_bytes(12)
    hashed = hashlib.pbkdf2_hmac("sha512", password.encode(), salt, _HASH_ROUNDS)
    fields = ["7", str(_HASH_ROUNDS), b64encode(salt).decode(), b64encode(hashed).decode()]
    return f"{login.name}:${'$'.join(fields)}\n"


def _certify(network: Network, folder: Path, hosts: Sequence[str]) -> Iterator[str]:
    certificate, key = folder / "broker.crt", folder / "broker.key"
    if certificate.exists() or key.exists():
        yield f"kept {certificate}; if a broker's name has changed, delete it and {key.name}"
        return
    names = ",".join(_alternative_name(network, host) for host in hosts)
    request = (
        f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=agentd "
        f"-days {_CERTIFICATE_DAYS} -addext subjectAltName={names} -keyout {key.name} "
        f"-out {certificate.name}"
    )
    try:
        subprocess.run(request.split(), cwd=folder, check=True, capture_output=True, text=True)
    except (FileNotFoundError, subprocess.CalledProcessError) as error:
        reason = getattr(error, "stderr", "it is not installed").strip()
        raise AgentdError(f"openssl made no certificate for {folder}: {reason}") from None
    yield f"new certificate for {some(hosts)}: {certificate}"


def _alternative_name(network: Network, host: str) -> str:
    try:
        return f"IP:{ip_address(host)}"
    except ValueError:
        name = host.encode("idna").decode()
    if not all(character.isalnum() or character in "._-" for character in name):
        raise network.error("brokers", f"{host!r} is no host name; use letters, digits and '-'")
    return f"DNS:{name}"
