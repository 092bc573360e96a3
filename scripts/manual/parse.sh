# shellcheck shell=bash
# Turns a shell into one that checks commands and runs none. It is started in an empty folder.

# These three refuse an unknown command or flag that comes before --help.
wardkeep() { command wardkeep "$@" --help >/dev/null; }
helm() { command helm "$@" --help >/dev/null; }
kubectl() {
  case $1 in
    wardkeep) wardkeep "${@:2}" ;;
    krew) ;;
    *) command kubectl "$1" --help "${@:2}" >/dev/null ;;
  esac
}

# shellcheck disable=SC2154 # given by the caller
make() { "$make" --dry-run -C "$repo" "$@" >/dev/null; }

exists() { [[ -e $repo/$1 ]] || { echo "there is no $1" >&2 && return 1; }; }
cargo() { [[ ! $* =~ --example\ ([^ ]+) ]] || exists "examples/${BASH_REMATCH[1]}" 2>/dev/null || exists "examples/${BASH_REMATCH[1]}.rs"; }
python3() { exists "$1"; }
peers/bin/python() { while [[ $1 == -* ]]; do shift; done && exists "$1"; }

shopt -s globstar
for script in "$repo"/{scripts,benches}/**; do
  [[ ! -f $script || ! -x $script ]] || eval "${script#"$repo/"}() { echo peers; }"
done

# Of other people's programs, only the shell's syntax is checked.
command_not_found_handle() { :; }
sed() { :; }
