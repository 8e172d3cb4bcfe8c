#!/usr/bin/env bash
# Installs agentd from this checkout on Raspberry Pi OS or Debian, 12 (Bookworm) or later.
# Run it again to upgrade: the network file, keys, passwords and saved state are left alone.
set -euo pipefail
umask 022

checkout=$(cd "$(dirname "$0")/.." && pwd)
prefix=/opt/agentd

fail() {
  echo "install.sh: $1" >&2
  exit 1
}

case "$*" in
  "") from_apt=$([[ $(getconf LONG_BIT) == 32 ]] && echo true || echo false) ;;
  --from-apt) from_apt=true ;;
  *)
    echo "usage: sudo deploy/install.sh [--from-apt]" >&2
    echo "  --from-apt  take compiled dependencies from apt, as is the default on 32 bits" >&2
    exit 2
    ;;
esac
((EUID == 0)) || fail "run it as root: sudo $0"
command -v apt-get >/dev/null || fail "it needs apt; elsewhere, run 'pip install .' in $checkout"

install_packages() {
  local packages=(python3 python3-venv openssl)
  if $from_apt; then
    packages+=(python3-numpy python3-msgpack python3-nacl)
  fi
  local present
  present=$(dpkg-query -W -f '${db:Status-Status}\n' "${packages[@]}" 2>/dev/null | grep -cx installed || true)
  if ((present < ${#packages[@]})); then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}"
  fi
  /usr/bin/python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
    fail "agentd needs Python 3.11; upgrade to Raspberry Pi OS 12 (Bookworm) or later"
}

# Only wheels: compiling numpy or pydantic takes a small board hours, if its memory lasts.
install_wheels() {
  "$prefix/bin/python" -m pip install --quiet --no-cache-dir --only-binary :all: "$@" ||
    fail "pip failed. If it found no wheel for $(uname -m), use the 64-bit Raspberry Pi OS"
}

install_program() {
  if $from_apt; then
    /usr/bin/python3 -m venv --system-site-packages "$prefix"
    # amqtt has compiled dependencies of its own, and only stands in for Mosquitto in a demo.
    local listed needed
    listed=$(/usr/bin/python3 -c '
import sys, tomllib
print(*tomllib.load(sys.stdin.buffer)["project"]["dependencies"], sep="\n")
' <"$checkout/pyproject.toml" | grep -v ^amqtt)
    mapfile -t needed <<<"$listed"
    install_wheels --no-warn-conflicts "${needed[@]}"
    install_wheels --no-deps "$checkout"
  else
    /usr/bin/python3 -m venv "$prefix"
    install_wheels "$checkout"
  fi
  "$prefix/bin/python" -I -c 'import agentd.service'
  ln -sfn "$prefix/bin/agentd" /usr/local/bin/agentd
  install -m 644 "$checkout/docs/deployment.md" "$prefix"
}

install_service() {
  getent passwd agentd >/dev/null ||
    useradd --system --user-group --home-dir /var/lib/agentd --shell /usr/sbin/nologin agentd
  local group
  for group in dialout i2c spi gpio; do
    if getent group "$group" >/dev/null; then
      usermod --append --groups "$group" agentd
    fi
  done
  mkdir -p /etc/agentd
  # Made now, so that the unit starts even if the disk is read-only by then.
  install -d -o agentd -g agentd -m 700 /var/lib/agentd
  install -D -m 644 -t /etc/systemd/system "$checkout/deploy/agentd@.service"
  if [[ -d /run/systemd/system ]]; then
    systemctl daemon-reload
    systemctl try-restart 'agentd@*.service'
  fi
}

install_packages
install_program
install_service
echo "Installed $("$prefix/bin/agentd" --version). Next: $prefix/deployment.md"
