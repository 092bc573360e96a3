# shellcheck shell=bash
# What must travel with the binary, in the image and in the archive.

# Prints the licences of the crates that are built into it.
crate_licences() {
  cargo metadata --locked --format-version 1 --manifest-path "$repo/Cargo.toml" --filter-platform "$(rustc --print host-tuple)" |
    "$tools/bin/jq" -r '.packages[] | select(.source) | [.name, .version, .license // "see below", .manifest_path] | @tsv' |
    while IFS=$'\t' read -r name version licence manifest; do
      printf '\n==== %s %s: %s\n\n' "$name" "$version" "$licence"
      find "${manifest%/*}" -maxdepth 1 -type f -iregex '.*/\(licen[cs]e\|copying\|notice\)[^/]*' -exec cat {} +
    done
}
