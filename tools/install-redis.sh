#!/bin/sh
# Installs redis-server for the tests, unless it is on PATH.
# With micromamba it goes into CACHE/bin, which the Makefile puts on PATH.
set -eu
cache=${1:?usage: install-redis.sh CACHE}

has() { command -v "$1" >/dev/null; }

if has redis-server; then
	exit 0
fi
echo "installing redis-server" >&2
sudo=
[ "$(id -u)" = 0 ] || sudo=sudo

if has apt-get && { [ -z "$sudo" ] || has sudo; }; then
	$sudo apt-get update -qq
	$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends redis-server
elif has brew; then
	brew install redis
elif has micromamba; then
	micromamba create -y -q -p "$cache/redis" --override-channels -c conda-forge redis-server
	mkdir -p "$cache/bin"
	ln -sf ../redis/bin/redis-server "$cache/bin/redis-server"
else
	echo "the tests need redis-server: install it, or one of apt-get, brew and micromamba" >&2
	exit 1
fi
