# shellcheck shell=bash
# A shop's web server, with its access and error logs. `record` describes what is defined here.

port=8080 stop_signal=QUIT probe='{"httpGet": {"path": "/healthz", "port": '$port'}}'
start="mkdir -p html run; touch html/index.html html/app.js html/style.css
echo 'alice:{PLAIN}example' >users
echo 'daemon off; worker_processes 2; pid run/pid; error_log stderr notice; events {}
http {
  access_log /dev/stdout; $(printf '%s_temp_path run; ' client_body proxy fastcgi uwsgi scgi)
  server {
    listen $port;
    location /products/ { return 200; }
    location /healthz { return 200; }
    location /account/ { auth_basic shop; auth_basic_user_file users; try_files /index.html =404; }
  }
}' >nginx.conf
exec nginx -e stderr -p /data -c nginx.conf"

pages=(index.html index.html index.html app.js style.css products/ID products/ID 'products/ID?page=ID' account/ID)
# There is no favicon, so some errors are normal.
visits=("${pages[@]}" "${pages[@]}" "${pages[@]}" favicon.ico)

# fetch COUNT 'CURL_FLAGS' PATH...: requests for paths drawn at random, with a fresh number for each ID.
fetch() {
  local flags
  read -ra flags <<<"$2"
  printf '%s\n' "${@:3}" | shuf --repeat -n "$1" |
    awk -v site="$site" '{ gsub(/ID/, int(rand() * 1e6)); print "url = " site $0 }' |
    curl --disable --silent --no-progress-meter --user alice:example "${flags[@]}" --config - >/dev/null
}

connect() { site=http://$address:$port/; }
usual() { fetch "$1" '--parallel --parallel-max 2' "${visits[@]}"; }
trickle() { fetch 300 '--rate 50/s' "${visits[@]}"; }

varied() {
  fetch 50000 '--parallel --parallel-max 16' "${visits[@]}"
  # Night: little but probes.
  sleep 5
  fetch 10000 '' healthz
  signal HUP
  sleep 1
  fetch 40000 '--parallel --parallel-max 4' products/ID products/ID app.js
}

declare -A misbehaviours=([scan]='html/[.a-z/]*(env|config|php|sql)' [wrong_passwords]='password mismatch'
  [uploads]=PUT [lost_files]='app.js" failed|style.css" failed|index.html" failed|account.* 404' [file_listing]='total ')

scan() { fetch 60 '--rate 20/s' .env .git/config wp-login.php backup.sql admin/config.php; }
wrong_passwords() { fetch 60 '--rate 20/s --user alice:wrong' account/ID; }
uploads() { fetch 60 '--rate 20/s --request PUT --data x' index.html upload/ID.php; }
lost_files() { inside 'mv html away; sleep 3; mv away html'; }
file_listing() { as_child 'ls -l /data /dev /etc'; }
