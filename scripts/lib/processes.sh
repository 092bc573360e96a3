# shellcheck shell=bash
# Background processes that never outlive the script that started them.

declare -A spawned=() # process id -> log file

# spawn LOG COMMAND...: afterwards, $! is its process id.
spawn() {
  # Its own session keeps Ctrl-C for our exit trap; the death signal covers a SIGKILL, which runs no trap.
  setsid setpriv --pdeathsig KILL "${@:2}" >"$1" 2>&1 </dev/null &
  spawned[$!]=$1
}

# stop SIGNAL PID...: signals spawned processes, with their children, and waits for them.
stop() {
  local pid
  for pid in "${@:2}"; do
    # A process that was spawned a moment ago has no group yet.
    kill "-$1" -- "-$pid" || kill "-$1" "$pid" || true
    wait "$pid" || true
    unset "spawned[$pid]"
  done 2>/dev/null
}

stop_all() { stop KILL "${!spawned[@]}"; }

# Fails, with the end of its log, if a spawned process has exited.
all_alive() {
  local pid
  for pid in "${!spawned[@]}"; do
    kill -0 "$pid" 2>/dev/null && continue
    echo "a process exited; the end of ${spawned[$pid]}:" >&2
    tail -n 10 "${spawned[$pid]}" >&2
    return 1
  done
}

# on_exit COMMAND: runs it however the script ends, with $status set and undisturbed by a second Ctrl-C.
on_exit() {
  # shellcheck disable=SC2064,SC2154 # the command is expanded now, and $status later
  trap "status=\$?; trap '' HUP INT PIPE TERM; set +e; $1; exit \$status" EXIT
  trap 'exit 129' HUP
  trap 'exit 130' INT
  trap 'exit 141' PIPE
  trap 'exit 143' TERM
}

declare -A ports_given=()

# free_port VARIABLE: a port that is not in use, below the range from which the kernel serves outgoing connections.
free_port() {
  local candidate
  while :; do
    candidate=$((12000 + RANDOM % 18000))
    [[ -v ports_given[$candidate] ]] || grep -qs "$(printf ':%04X ' "$candidate")" /proc/net/tcp{,6} || break
  done
  ports_given[$candidate]=1
  printf -v "$1" %d "$candidate"
}
