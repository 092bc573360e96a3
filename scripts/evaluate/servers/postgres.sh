# shellcheck shell=bash
# PostgreSQL under pgbench, logging each connection and statement. `record` describes what is defined here.

port=5432 stop_signal=INT probe='{"tcpSocket": {"port": '$port'}}'
start="if [ ! -d db ]; then
  echo example >password
  initdb --auth scram-sha-256 --pwfile password --no-sync --no-locale --set scram_iterations=16 db
  echo 'host all all all scram-sha-256' >>db/pg_hba.conf
fi
exec postgres -D db -k /data -h '*' -c log_statement=all -c log_connections=on -c fsync=off"

export PGUSER=server PGPASSWORD=example PGDATABASE=postgres PGSSLMODE=disable PGGSSENCMODE=disable

# A transaction makes seven lines, and three more if it has a connection of its own.
transactions() { pgbench --no-vacuum "$@" >/dev/null; }

# A new pod has an empty database.
connect() {
  export PGHOST=$address
  within 30 pg_isready
  [[ $(psql -XAtc "select to_regclass('pgbench_accounts')") ]] || pgbench --initialize --quiet 2>/dev/null
}

usual() { transactions --client 2 --connect --transactions $(($1 / 20)); }
trickle() { transactions --client 2 --connect --rate 5 --time 6; }

varied() {
  transactions --client 1 --transactions 3000
  transactions --client 8 --transactions 700
  # Night: little but probes.
  sleep 5
  transactions --client 4 --connect --transactions 150
  transactions --client 2 --transactions 1500
}

declare -A misbehaviours=([wrong_passwords]='authentication failed' [dump]='set_config' [odd_queries]='union select'
  [half_transactions]='aid = 0' [foreign_program]='new job')

wrong_passwords() { for _ in $(seq 30); do PGPASSWORD=wrong psql -Xc '' || sleep 0.1; done; }
dump() { pg_dump >/dev/null; }

odd_queries() {
  local column
  for column in {usename,passwd,usesuper,version,current_user}{,,,,,}; do
    echo "SELECT abalance FROM pgbench_accounts WHERE aid = 1 union select $column from pg_user;"
    sleep 0.1
  done | psql -X
}

# Known statements only, but money appears without the rest of the transaction.
half_transactions() {
  for _ in $(seq 60); do
    echo 'UPDATE pgbench_accounts SET abalance = abalance + 4000 WHERE aid = 0;'
    sleep 0.05
  done | psql -X
}

foreign_program() { as_child "for n in \$(seq 30); do echo new job \$n from pool; echo share accepted; sleep 0.1; done"; }
