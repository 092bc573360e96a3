# shellcheck shell=bash
# Container images made from files on this machine, with no container engine.

# copy_program FILE ROOT PATH: copies a program or library to PATH under ROOT, with the libraries that it loads.
copy_program() {
  local library
  install -D "$1" "$2$3"
  # Go programs can need the loader and no library, and then ldd lists nothing.
  for library in $(LC_ALL=C readelf --program-headers "$1" 2>/dev/null | grep -oP 'interpreter: \K[^]]+') \
    $(ldd "$1" 2>/dev/null | grep -oP '=> \K/\S+'); do
    case $(realpath "$library") in
      # conda-forge's files look for libraries in ../lib.
      "$(realpath "$tools")"/*) install -D "$library" "$2/usr/local/lib/${library##*/}" ;;
      *) install -D "$library" "$2$library" ;;
    esac
  done
}

# pack_image NAME ROOT CONFIG: writes an archive for `ctr images import` to standard output. CONFIG is OCI JSON.
pack_image() (
  layout=$(mktemp -d)
  trap 'rm -rf "$layout"' EXIT
  tar -C "$2" --owner=0 --group=0 --mode=go+rX -cf "$layout/layer.tar" .
  cd "$layout" || exit
  jq -n --argjson config "$3" --arg layer "$(sha256sum layer.tar)" --arg machine "$(uname -m)" '{
    os: "linux",
    architecture: {x86_64: "amd64", aarch64: "arm64"}[$machine],
    config: ($config | .Env += ["PATH=/usr/local/sbin:/usr/local/bin:/bin"]),
    rootfs: {type: "layers", diff_ids: ["sha256:" + $layer[:64]]}
  }' >config.json
  jq -n --arg name "$1" '[{Config: "config.json", RepoTags: [$name], Layers: ["layer.tar"]}]' >manifest.json
  tar -c layer.tar config.json manifest.json
)

# The ENV, USER and ENTRYPOINT of the Dockerfile's last stage, as CONFIG for pack_image.
dockerfile_config() {
  jq -Rs 'split("\nFROM ") | last | split("\n") | def all($word): .[] | select(startswith($word)) | ltrimstr($word);
    {Env: [all("ENV ")], User: all("USER "), Entrypoint: (all("ENTRYPOINT ") | fromjson)}' "$repo/Dockerfile"
}
