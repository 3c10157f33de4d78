#!/bin/sh
# Installs the programs that the tests need, unless they are on PATH.
# With micromamba they go into CACHE/bin, which the Makefile puts on PATH.
set -eu
cache=${1:?usage: install.sh CACHE PROGRAM...}
shift

has() { command -v "$1" >/dev/null; }

# Debian keeps Postgres's server programs off PATH.
link_debian_postgres() {
	for found in /usr/lib/postgresql/*/bin/"$1"; do
		if [ -x "$found" ] && ! has "$1"; then
			mkdir -p "$cache/bin"
			ln -sf "$found" "$cache/bin/$1"
		fi
	done
}

sudo=
[ "$(id -u)" = 0 ] || sudo=sudo
updated=

for program; do
	case $program in
	redis-server) apt=redis-server brew=redis conda=redis-server ;;
	prometheus | promtool) apt=prometheus brew=prometheus conda= ;;
	chromium) apt=chromium brew=chromium conda= ;;
	initdb | postgres) apt=postgresql brew=postgresql conda=postgresql ;;
	temporal) apt= brew=temporal conda=temporalio-cli ;;
	*) echo "install.sh: unknown program $program" >&2 && exit 2 ;;
	esac
	link_debian_postgres "$program"
	has "$program" && continue
	echo "installing $program" >&2

	if [ -n "$apt" ] && has apt-get && { [ -z "$sudo" ] || has sudo; }; then
		[ -n "$updated" ] || $sudo apt-get update -qq
		updated=yes
		has prometheus && had_prometheus=yes || had_prometheus=
		$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$apt"
		# Debian starts what it installs, and this one listens on every interface.
		if [ "$apt" = prometheus ] && [ -z "$had_prometheus" ] && [ -d /run/systemd/system ]; then
			$sudo systemctl disable --now prometheus
		fi
		link_debian_postgres "$program"
	elif has brew; then
		brew install "$brew"
	elif has micromamba && [ -n "$conda" ]; then
		micromamba create -y -q -p "$cache/$conda" --override-channels -c conda-forge "$conda"
		mkdir -p "$cache/bin"
		ln -sf "../$conda/bin/$program" "$cache/bin/$program"
	else
		echo "the tests need $program: put it on PATH, or install ${apt:+apt-get or }${conda:+micromamba or }brew" >&2
		exit 1
	fi
done
