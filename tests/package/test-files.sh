#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# What "make install" installs, and that the manual pages and completions keep up with the programs. "make check"
# runs this in the build directory.
LARSD_BUILD=$PWD
# shellcheck source=tests/lab/harness.sh
. "$(dirname "$0")/../lab/harness.sh"
# shellcheck source=packaging/completion/larsctl
. "$TOP/packaging/completion/larsctl"
readonly ROOT=$SCRATCH/root

make_here() { MAKEFLAGS='' make --silent --directory="$BUILD" DESTDIR="$ROOT" "$@"; }
installed() { find "$ROOT" -type f -name "$1" | grep .; }
manual() { LC_ALL=C.UTF-8 MANWIDTH=80 man --warnings --local-file "$1"; }
verbs() { grep -oP '^\s+X\(\K\w+' "$TOP/cli/verbs/verbs.h" | tr _ -; }

installs() {
	make_here install
	for name in larsd.service larsd-drain.service larsd-proxy.service; do
		unit=$(installed "$name")
		grep -oP '^Exec\w+=\+?\K/\S*lars\S+' "$unit" | while read -r program; do test -x "$ROOT$program"; done
	done
	for file in larsd-hook larsd.catalog org.larsd.Agent1.{conf,policy,xml} larsctl.1 _larsctl setup.md \
		larsd-proxy.socket 50-larsd-proxy.rules; do
		installed "$file"
	done
}

installs_the_cockpit_page() {
	manifest=$(installed manifest.json)
	[[ $manifest == */share/cockpit/larsd/manifest.json ]]
	diff --recursive --exclude={'.*','*.d.ts','*.md',tsconfig.json} "$TOP/cockpit" "${manifest%/*}"
	cockpit=$(jq --raw-output .requires.cockpit "$manifest")
	grep -F "cockpit-bridge (>= $cockpit)" "$TOP/packaging/debian/control"
	grep -F "cockpit-bridge >= $cockpit" "$TOP/packaging/larsd.spec"
}

pages_render() {
	installed '*.[1-8]' | while read -r page; do
		manual "$page" 2>"$SCRATCH/warnings" >"$SCRATCH/${page##*/}"
		prints '' cat "$SCRATCH/warnings"
		name=${page##*/}
		says 0 "\"${name%.*} - " lexgrog "$page"
		not grep -E '\]\(|^ *\| |\*\*|`' "$SCRATCH/$name"
	done
}

pages_are_complete() {
	for verb in $(verbs); do grep -qE "^ +(larsctl )?$verb\b" "$SCRATCH/larsctl.1" || not echo "no $verb"; done
	for option in $("$BUILD/larsd" --help | grep -oE -- '--[a-z-]+'); do grep -q -e "$option" "$SCRATCH/larsd.8"; done
	grep -oP '^#\K\w+=' "$TOP/agent/larsd.conf" | while read -r key; do grep -q "$key" "$SCRATCH/larsd.conf.5"; done
}

keeps_the_configuration() {
	configuration=$(find "$ROOT" -path '*/larsd/larsd.conf')
	echo '# mine' >>"$configuration"
	make_here install
	make_here uninstall
	prints "$configuration" find "$ROOT" ! -type d
	grep -x '# mine' "$configuration"
}

versions_agree() {
	version=$("$BUILD/larsd" --version)
	grep -x "Version: *${version#* }" "$TOP/packaging/larsd.spec"
	grep -xF "version = \"${version#* }\"" "$TOP/weigher/pyproject.toml"
	head -n 1 "$TOP/packaging/debian/changelog" | grep -F "(${version#* }-"
}

# The real larsctl for its help, and a fleet with awkward names.
make_larsctl() {
	install -D /dev/stdin "$SCRATCH/bin/larsctl" <<-END
		#!/bin/bash
		case "\$*" in
		'vms --json') jq -n '[{ name: "web 1", id: 1 }, { name: "x\$(touch ran)", id: 2 }]' ;;
		'status --json') jq -n '{ name: "here", peers: [{ name: "there" }] }' ;;
		*) exec '$BUILD/larsctl' "\$@" ;;
		esac
	END
	PATH=$SCRATCH/bin:$PATH
	cd "$SCRATCH" || return
}

bash_offers() {
	COMP_WORDS=("$SCRATCH/bin/larsctl" "$@") COMP_CWORD=$#
	_larsctl
	echo "${COMPREPLY[*]}"
}

bash_completes() {
	make_larsctl
	prints "$(verbs | xargs)" bash_offers ''
	for verb in $(verbs); do bash_offers "$verb" -- | grep -e --; done
	prints --dry-run bash_offers move --dr
	for verb in $(verbs); do
		prints "$("$BUILD/larsctl" "$verb" --help | sed '1,/^Options:/d' | cut -c 6- | cut -d ' ' -f 1 | xargs)" \
			bash_offers "$verb" --
	done
	prints 'web\ 1' bash_offers move w
	prints there bash_offers move --dry-run web ''
	prints there bash_offers status -H t
	prints 'keep drop' bash_offers resolve 1f ''
	prints '' bash_offers moves --limit ''
	bash_offers why x | grep -F 'touch\ ran'
	not test -e ran
}

zsh_makes() { timeout "$PATIENCE" zsh -f "$TOP/tests/package/complete.zsh" "$TOP/packaging/completion" "larsctl $1"; }

zsh_completes() {
	make_larsctl
	prints 'larsctl certificates ' zsh_makes cert
	prints 'larsctl move --dry-run ' zsh_makes 'move --dr'
	prints 'larsctl move web\ 1 ' zsh_makes 'move w'
	prints 'larsctl move web there ' zsh_makes 'move web t'
	prints 'larsctl status --host ' zsh_makes 'status --ho'
	prints 'larsctl status --host there ' zsh_makes 'status --host t'
	prints 'larsctl resolve 1f keep ' zsh_makes 'resolve 1f k'
	prints 'larsctl simulate --placement ' zsh_makes 'simulate --placem'
}

require "make install honours DESTDIR, and the unit names what it installed" installs
check "it installs every file of the Cockpit page, and the packages ask for the Cockpit that it needs" installs_the_cockpit_page
if hash man 2>/dev/null; then
	check "the manual pages render without a warning or leftover Markdown, and whatis can read them" pages_render
	check "they have every command, option and key" pages_are_complete
else
	skip "the manual pages, which need man"
fi
check "install and uninstall leave an edited configuration, and nothing else" keeps_the_configuration
check "the packages have the programs' version" versions_agree
check "bash completes commands, options and names" bash_completes
if hash zsh 2>/dev/null; then check "zsh completes them too" zsh_completes; else skip "zsh's completion"; fi
