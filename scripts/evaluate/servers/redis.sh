# shellcheck shell=bash
# Redis, logging each connection and snapshot. `record` describes what is defined here.

port=6379 stop_signal=TERM probe='{"tcpSocket": {"port": '$port'}}'
start="mkdir -p snapshots
exec redis-server --dir snapshots --loglevel verbose --protected-mode no --save 5 1000 --enable-module-command yes"

redis() { redis-cli -h "$address" "$@"; }

# clients COUNT AT_ONCE: each connects for one command, which makes two lines.
clients() { redis-benchmark -h "$address" -k 0 -t set -r 1000 -n "$1" -c "$2" &>/dev/null; }

# repeat COUNT PAUSE COMMAND...
repeat() { for _ in $(seq "$1"); do "${@:3}" >/dev/null; sleep "$2"; done; }

connect() { within 10 redis ping; }
usual() { repeat 3 0.5 with_snapshot clients $(($1 / 6)) 2; }
with_snapshot() { "$@" && redis bgsave; }
trickle() { repeat 150 0.03 redis incr visits; }

varied() {
  clients 10000 1
  clients 25000 20
  # Night: little but probes.
  sleep 6
  repeat 5 0.3 with_snapshot clients 1000 4
}

declare -A misbehaviours=([module_loads]='Module .* failed' [foreign_master]='Before turning into a replica'
  [failing_snapshots]='Failed opening' [malformed_requests]='Protocol error' [mount_listing]='overlay / ')

module_loads() { repeat 60 0.05 redis module load /data/missing.so; }
foreign_master() { redis replicaof 127.0.0.1 6380 && sleep 3 && redis replicaof no one; }
failing_snapshots() { inside 'chmod -w snapshots' && repeat 15 0.2 redis bgsave; inside 'chmod +w snapshots' && redis save; }
malformed_requests() { repeat 60 0.05 send_malformed; }
send_malformed() { printf '*x\r\n' >"/dev/tcp/$address/$port"; }
mount_listing() { as_child 'cat /proc/mounts'; }
