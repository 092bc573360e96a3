# shellcheck shell=bash
# shellcheck disable=SC2154 # scripts/lib/common.sh sets repo and tools
# A release, unpacked as a user would. Its folder is where the manual's commands are run.

release=''

unpack_release() {
  local archive manifest from
  DIST_URL=https://example.com/v "$repo/scripts/dist" dist >/dev/null
  (cd dist && sha256sum --check --quiet SHA256SUMS)
  manifest=$(kubectl patch --local -f dist/wardkeep.yaml --type merge -p '{}' -o json | jq '.spec.platforms[0]')
  archive=dist/$(jq -r '.uri | ltrimstr("https://example.com/v/")' <<<"$manifest")
  sha256sum --check --quiet <<<"$(jq -r .sha256 <<<"$manifest")  $archive"
  tar -xf "$archive"
  release=$PWD/$(basename "$archive" .tar.gz)
  [[ ! $(find "$release" -type l) ]] || die "krew refuses an archive that holds a link"
  for from in $(jq -r '.files[].from' <<<"$manifest"); do [[ -f $from ]] || die "krew would not find $from"; done
  mkdir "$release/charts"
  tar -C "$release/charts" -xf dist/wardkeep-*.tgz

  # The manual's commands find these programs and no others.
  mkdir bin
  for from in kubectl jq bash cat cut dirname env grep head mkdir realpath sed sort tail tee wc; do
    ln -s "$(command -v "$from")" bin
  done
  # With no kubelet, no pod gets ready.
  install /dev/stdin bin/helm <<SH
#!/usr/bin/env bash
for word; do shift; [[ \$word == --wait ]] || set -- "\$@" "\$word"; done
exec "$tools/bin/helm" "\$@"
SH
  mv "$release"/{wardkeep,kubectl-wardkeep,kubectl_complete-wardkeep} bin
  PATH=$PWD/bin:$PATH
}
