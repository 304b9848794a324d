# SPDX-License-Identifier: LGPL-2.1-or-later
# shellcheck shell=bash
#
# The real Cockpit on a lab host, with its login, serving the source tree's page. Also the real polkit. Their users
# and files are in that host's overlays and mounts, so the machine's own stay as they are.

readonly COCKPIT_PORT=9090 COCKPIT_USERS=(admin viewer) COCKPIT_PASSWORD_FILE=$LAB/cockpit-password
readonly COCKPIT_WS=/usr/lib/cockpit/cockpit-ws
# The users may be barred from the source tree, so a host sees the page here.
readonly PAGE_MOUNT=/run/cockpit-page

# cockpit_url HOST: by its address, since the switch doesn't know the hosts' names.
cockpit_url() { awk -v host="$1" -v port="$COCKPIT_PORT" '$2 == host { print "http://" $1 ":" port }' "$LAB/hosts"; }

# A check can't set variables, so this starts out as host-a's.
export COCKPIT_URL=http://10.77.0.1:$COCKPIT_PORT

# Ends the test with a skip where Cockpit can't run. Call it before lab_up.
skip_without_cockpit() {
	if [[ ! -x $COCKPIT_WS ]]; then
		skip "Cockpit isn't installed; ./dev test cockpit installs it"
		exit
	elif ((EUID != 0)); then
		skip "Cockpit's login needs several users, and a user namespace has only one; run this as root"
		exit
	fi
}

# --- Cockpit ---

# add_cockpit_user HOST USER: Cockpit doesn't let browsers cache a package in a user's home, so edits show on reload.
add_cockpit_user() {
	local home=/var/lib/cockpit-homes/$2
	on "$1" sed -i "/^$2:/d" /etc/passwd /etc/shadow && # in case the machine has a user of that name
		on "$1" useradd --no-log-init --no-create-home --gid users --home-dir "$home" --shell /bin/bash "$2" &&
		echo "$2:$(<"$COCKPIT_PASSWORD_FILE")" | on "$1" chpasswd --crypt-method SHA512 &&
		on "$1" mkdir -p "$home/.local/share/cockpit" &&
		on "$1" ln -s "$PAGE_MOUNT" "$home/.local/share/cockpit/larsd" &&
		on "$1" chown -R "$2:" "$home"
}

# Only the lab's two users may log in, and their logins stay out of the machine's records.
set_up_login() {
	local user record
	[[ -s $COCKPIT_PASSWORD_FILE ]] || (umask 077 && head -c 15 /dev/urandom | base32 >"$COCKPIT_PASSWORD_FILE") || return
	for user in "${COCKPIT_USERS[@]}"; do add_cockpit_user "$1" "$user" || return; done
	for record in /var/log/{wtmp,btmp,lastlog}; do
		[[ ! -e $record ]] || on "$1" mount --bind /dev/null "$record" || return
	done
	printf '%s\n' 'root ALL=(ALL:ALL) ALL' 'admin ALL=(ALL:ALL) ALL' | on "$1" install -m 440 /dev/stdin /etc/sudoers &&
		on "$1" tee /etc/pam.d/cockpit >/dev/null <<-END
			auth     requisite pam_succeed_if.so quiet user in $(IFS=: && echo "${COCKPIT_USERS[*]}")
			auth     required  pam_unix.so
			account  required  pam_unix.so
			session  required  pam_unix.so
		END
}

cockpit_answers() { on "$1" bash -c ": </dev/tcp/127.0.0.1/$COCKPIT_PORT"; }

# start_cockpit HOST: once for each host. Returns when it listens, and sets COCKPIT_URL.
start_cockpit() {
	set_up_login "$1" &&
		on "$1" mount --mkdir --bind -o ro "$TOP/cockpit" "$PAGE_MOUNT" &&
		on "$1" setsid --fork env --ignore-environment PATH=/usr/sbin:/usr/bin "$COCKPIT_WS" --no-tls \
			--port "$COCKPIT_PORT" </dev/null &>"$LAB/$1/cockpit.log" &&
		wait_until cockpit_answers "$1" &&
		COCKPIT_URL=$(cockpit_url "$1")
}

# in_browser SCRIPT [ARGUMENT...]: runs a Python script on the switch, where it can import browser.py. Chromium needs a
# /proc that matches its process ids, which the switch lacks.
in_browser() {
	on switch unshare --mount --mount-proc env HOME="$SCRATCH" TMPDIR="$SCRATCH" PYTHONPATH="$LAB_SOURCE" \
		PATIENCE="$PATIENCE" /usr/bin/python3 -B "$@"
}

# It stays open until the step "finish".
open_browser() {
	rm -f "$SCRATCH/steps" "$SCRATCH/replies"
	mkfifo "$SCRATCH/steps" "$SCRATCH/replies"
	in_browser "$LAB_SOURCE/page_steps.py" "$SCRATCH/steps" "$SCRATCH/replies" "${SCREENSHOTS:-}" \
		&>"$LAB/host-a/browser.log" &
}

# page STEP [ARGUMENT...]: has the open browser take a step of page_steps.py.
page() {
	local reply
	printf '%s\n' "$@" | timeout "$PATIENCE" dd of="$SCRATCH/steps" status=none
	reply=$(timeout $((4 * PATIENCE)) cat "$SCRATCH/replies")
	[[ $reply == ok ]] || { echo "$reply" && false; }
}

# --- polkit ---

polkit_answers() {
	on "$1" busctl --system introspect org.freedesktop.PolicyKit1 /org/freedesktop/PolicyKit1/Authority >/dev/null
}

# start_polkit HOST [USER ACTION]...: with larsd's actions, and rules that allow a user an action, such as "move".
start_polkit() {
	local host=$1 actions=$LAB/$1/polkit-actions
	shift
	while (($#)); do
		echo "polkit.addRule(function(action, subject) {
			if (subject.user == '$1' && action.id == 'org.larsd.Agent1.$2') return polkit.Result.YES; });"
		shift 2 || return
	done | on "$host" install -m 644 /dev/stdin /etc/polkit-1/rules.d/10-lab.rules || return
	install -D -m 644 -t "$actions" /usr/share/polkit-1/actions/* "$TOP/dbus/org.larsd.Agent1.policy" &&
		on "$host" mount --bind "$actions" /usr/share/polkit-1/actions &&
		on "$host" cp /usr/share/dbus-1/system.d/org.freedesktop.PolicyKit1.conf /etc/dbus-1/system.d &&
		on "$host" busctl --system call org.freedesktop.DBus / org.freedesktop.DBus ReloadConfig &&
		on "$host" setsid --fork /usr/lib/polkit-1/polkitd </dev/null &>"$LAB/$host/polkit.log" &&
		wait_until polkit_answers "$host"
}
