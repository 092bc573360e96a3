# shellcheck shell=bash
# How the story is told and checked. The first claim that does not hold ends it.

passed=0
bold='' dim='' green='' red='' cyan='' plain=''
if [[ -t 1 && ! ${NO_COLOR:-} && ${TERM:-dumb} != dumb ]]; then
  bold=$'\e[1m' dim=$'\e[2m' green=$'\e[32m' red=$'\e[31m' cyan=$'\e[36m' plain=$'\e[0m'
fi

clear_line() { [[ ! $plain ]] || printf '\r\e[K'; }

chapter() { printf '\n%s%s%s %s(%d:%02d)%s\n' "$bold" "$*" "$plain" "$dim" $((SECONDS / 60)) $((SECONDS % 60)) "$plain"; }

say() { echo && fold -s -w 100 <<<"$*" | sed 's/ $//; s/^/  /'; }

# Prints a command so that it could be typed.
prompt() {
  local word line=''
  for word; do
    [[ $word != *[\ \"{]* ]] || word="'$word'"
    line+=" $word"
  done
  printf '\n  %s$%s%s\n' "$cyan" "$line" "$plain"
}

quote() { sed "s/^./    $dim&/; s/\$/$plain/"; }

# show COMMAND...: prints a command and what it prints.
show() {
  prompt "$@"
  "$@" 2>&1 | quote
}

pass() {
  clear_line
  echo "  $green✓$plain $1"
  ((++passed))
}

# fail CLAIM EVIDENCE
fail() {
  clear_line
  echo "  $red✗ $1$plain"
  quote <<<"$2"
  exit 1
}

# eventually SECONDS CLAIM COMMAND...: COMMAND must succeed within SECONDS.
eventually() {
  local started=$SECONDS output
  until output=$("${@:3}" 2>&1); do
    all_alive || fail "$2" "$output"
    ((SECONDS - started < $1)) || fail "$2" "${*:3}"$'\n'"$output"
    [[ ! $plain ]] || printf '\r\e[K  %s… %.66s (%d s)%s' "$dim" "$2" $((SECONDS - started)) "$plain"
    sleep 0.5
  done
  pass "$2"
}

# check CLAIM COMMAND...: COMMAND must succeed now.
check() { eventually 0 "$@"; }

# holds FILTER KUBECTL_GET_ARGUMENT...: whether the jq FILTER is true of what `kubectl get` finds.
holds() {
  kubectl get "${@:2}" -o json | jq --exit-status '
    def condition($type): .status.conditions[]? | select(.type == $type);
    def is($type): [condition($type).status] == ["True"];
    def each($count; test): .items | length == $count and all(test);'"$1" >/dev/null
}

contains() { [[ $1 == *"$2"* ]]; }

# refused COMMAND...: shows a command that is expected to fail, and leaves its message in $refusal.
refused() {
  prompt "$@"
  refusal=$("$@" 2>&1) && fail "It is refused" "$refusal"
  fold -s -w 110 <<<"$refusal" | quote
}
