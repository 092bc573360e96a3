# shellcheck shell=bash
# What every script needs: where things are, how to fail, and how to wait.

die() {
  echo "error: $*" >&2
  exit 1
}

[[ $(uname -s) == Linux ]] || die "these scripts need Linux, not $(uname -s): use a virtual machine or WSL 2"
((BASH_VERSINFO[0] >= 5)) || die "bash $BASH_VERSION is too old: install bash 5 or later"
set -euo pipefail
shopt -s inherit_errexit

repo=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
cache=${WARDKEEP_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/wardkeep}
[[ $cache == /* ]] || cache=$PWD/$cache
tools=$cache/tools
newest_kubernetes=1.34.3
# shellcheck disable=SC2034 # read by the scripts that source this file
kubernetes_version=${WARDKEEP_KUBERNETES:-$newest_kubernetes}

# Prints the comment that opens the running script.
usage() {
  sed -n '2,/^$/s/^# \?//p' "$0" >&2
  exit 2
}

has() { command -v "$1" >/dev/null; }

# need HOW_TO_GET_IT PROGRAM...
need() {
  local how=$1 program
  for program in "${@:2}"; do
    has "$program" || die "$program is missing: $how"
  done
}

# Installs the pinned tools if need be, and puts them first on PATH.
use_tools() {
  "$repo/scripts/tools" >/dev/null
  export PATH=$tools/bin:$PATH ORT_DYLIB_PATH=$tools/lib/libonnxruntime.so ORT_DISABLE_TELEMETRY=1
  [[ $kubernetes_version == "$newest_kubernetes" ]] || use_kubernetes "$kubernetes_version"
}

# use_kubernetes VERSION: puts that version's servers first on PATH.
use_kubernetes() {
  local prefix
  prefix=$("$repo/scripts/tools" --kubernetes "$1")
  export PATH=$prefix/bin:$PATH
}

# keep_to DIR: kubectl and helm know only the cluster whose state is in DIR, and write nowhere else.
keep_to() {
  unset "${!HELM_@}" "${!KUBERNETES_@}" {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY
  export KUBECONFIG=$1/admin.kubeconfig KUBECACHEDIR=$1/kubectl KUBERC=off
  export HELM_CACHE_HOME=$1/helm HELM_CONFIG_HOME=$1/helm HELM_DATA_HOME=$1/helm
}

# within SECONDS COMMAND...: retries COMMAND quietly until it succeeds. Shows its last output if it never does.
within() {
  local deadline=$((SECONDS + $1)) output
  until output=$("${@:2}" 2>&1); do
    if ((SECONDS >= deadline)); then
      echo "not within $1 s: ${*:2}${output:+$'\n'$output}" >&2
      return 1
    fi
    sleep 0.3
  done
}
