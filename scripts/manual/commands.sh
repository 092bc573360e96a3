# shellcheck shell=bash
# shellcheck disable=SC2016 # backticks are Markdown's
# Finds the commands of a page, and runs or parses each.

ran=0 parsed=0 validated=0 failed=0
declare -A is_used=()
mapfile -t not_run < <(grep -v '^#\|^$' "$repo/scripts/manual/not-run")

# blocks LANGUAGE PAGE: each block's lines, and then a NUL.
blocks() {
  awk -v start="^ *\`\`\`$1\$" '$0 ~ start { within = 1; indent = index($0, "`"); next }
    within && /^ *```$/ { within = 0; printf "%c", 0 }
    within { print substr($0, indent) }' "$release/$2"
}

# Splits blocks into whole commands, each ended by a NUL. One that never becomes whole is given as it is.
commands() {
  local block line command=''
  while IFS= read -r -d '' block; do
    while IFS= read -r line; do
      [[ $command || ! $line =~ ^\ *(#|$) ]] || continue
      command+=$line
      if [[ $line == *\\ || $(bash -n <<<"$command" 2>&1) ]]; then
        command+=$'\n'
      else
        printf '%s\0' "$command"
        command=''
      fi
    done <<<"$block"
    [[ ! $command ]] || printf '%s\0' "$command"
    command=''
  done
}

is_listed() {
  local pattern
  for pattern in "${not_run[@]}"; do
    # shellcheck disable=SC2053 # it is a pattern
    [[ $1 == $pattern ]] && is_used[$pattern]=1 && return
  done
  return 1
}

# try PAGE WHAT COMMAND...
try() {
  local output
  output=$("${@:3}" 2>&1 </dev/null) && return
  printf '%s: %s\n%s\n\n' "$1" "$2" "$(tail -n 8 <<<"$output" | sed 's/^/    /')" >&2
  ((++failed))
}

# in_shell FOLDER SCRIPT
in_shell() {
  [[ ! ${2//'/dev/null'/} =~ \>\ *[\"\']?/ ]] || die "it would write outside its folder"
  (cd "$1" && timeout 100 env HOME="$work/home" PATH="$work/bin" bash -e -o pipefail -c "$2")
}

run() {
  [[ ${1,,} != *kubeconfig* ]] || die "it could reach another cluster: list it in scripts/manual/not-run"
  in_shell "$release" "$1"
}

# Brackets mark what is optional.
parse() {
  in_shell "$work/home" "repo=${repo@Q} make=$(command -v make); source ${repo@Q}/scripts/manual/parse.sh
    $(sed -E 's/ \[([-A-Z][^]]*)\]/ \1/g' <<<"$1")"
}

validate() { kubectl apply --dry-run=server -f - <<<"$1"; }

# follow PAGE
follow() {
  local command object
  while IFS= read -r -d '' command; do
    if is_listed "$command"; then
      try "$1" "$command" parse "$command"
      ((++parsed))
    else
      try "$1" "$command" run "$command"
      ((++ran))
    fi
    [[ $command != 'helm install '* ]] || furnish_cluster
  done < <(blocks sh "$1" | commands)

  while IFS= read -r command; do
    try "$1" "$command" parse "$command"
    ((++parsed))
  done < <(grep -oP '(?<!`)`\K(kubectl )?wardkeep [^`]+(?=`)' "$release/$1" | sed 's/\\|[^ ]*//g' | sort -u)

  while IFS= read -r -d '' object; do
    # A component's configuration file looks like an object, and is none.
    [[ $object =~ (^|$'\n')apiVersion: && $object != *.config.k8s.io/* ]] || continue
    try "$1" "$(grep -m1 ^kind: <<<"$object")" validate "$object"
    ((++validated))
  done < <(blocks yaml "$1")
}

conclude() {
  local pattern
  for pattern in "${not_run[@]}"; do
    [[ ${is_used[$pattern]:-} ]] || echo "no command matches this line of scripts/manual/not-run: $pattern" >&2
  done
  echo "$ran commands run, $parsed parsed, $validated objects validated, $failed failed"
  ((ran > 0 && failed == 0))
}
