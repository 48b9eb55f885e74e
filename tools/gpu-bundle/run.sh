#!/usr/bin/env bash
# Runs Warpline from the archives beside this script, on a machine with no Node and no network.
set -euo pipefail

usage() {
  cat >&2 <<'USAGE'
usage: run.sh [test [PATH_PATTERN...] [JEST_OPTION...]]   run the tests, all of them by default
       run.sh exec COMMAND [ARGUMENT...]                  run a command in the unpacked checkout
Tests use the real GPU unless WARPLINE_TEST_BACKEND is set to sim.
USAGE
  exit 2
}

mode=${1-test}
[[ $# -gt 0 ]] && shift
[[ $mode == test || ($mode == exec && $# -gt 0) ]] || usage

bundle=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
store=${TMPDIR:-/tmp}/warpline-bundle-$UID
mkdir -p -m 700 "$store"
[[ -O $store ]] || { echo "$store belongs to another user" >&2 && exit 1; }

# Slim container images often have Python but no xz.
extract() {
  if [[ $1 == *.xz ]] && ! command -v xz >/dev/null; then
    python3 -W ignore -m tarfile --extract "$1" "$2"
  else
    tar -xf "$1" -C "$2" --no-same-owner
  fi
}

# Prints the folder that holds the archives' files, unpacking them if this content is new.
unpacked() {
  local folder partial archive jobs=()
  folder=$store/$(cd "$bundle" && sha1sum "$@" | sha1sum | cut -c1-16)
  if [[ ! -d $folder ]]; then
    partial=$(mktemp -d "$folder.XXXXXX")
    mkdir "$partial/warpline"
    for archive; do
      extract "$bundle/$archive" "$partial" &
      jobs+=($!)
    done
    for job in "${jobs[@]}"; do wait "$job" || exit; done
    # Losing this race to another run is fine: it unpacked the same files.
    mv -T "$partial" "$folder" 2>/dev/null || rm -rf "$partial"
  fi
  echo "$folder"
}

runtime=$(unpacked node.tar.xz)
tree=$(unpacked modules.tar.xz checkout.tar.gz data.tar.gz)

export PATH=$runtime:$PATH
export WARPLINE_TEST_BACKEND=${WARPLINE_TEST_BACKEND:-cuda}
export WARPLINE_MODELS=${WARPLINE_MODELS:-$tree/models}
cd "$tree/warpline"

[[ $mode == exec ]] && exec "$@"

# The driver makes contexts for one process at a time, so a worker for every core only queues.
[[ " $* " =~ \ (-i|-w|--runInBand|--maxWorkers)[\ =0-9] ]] || set -- "$@" --maxWorkers=4
exec node node_modules/jest/bin/jest.js "$@" --projects {libs,apps,tools}/*/jest.config.js
