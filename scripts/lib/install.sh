# shellcheck shell=bash
# What every installer shares: where things are, and how a system package is added.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/tidegate
export root cache

say() {
  printf 'tidegate: %s\n' "$*" >&2
}

fail() {
  say "$@"
  exit 1
}

has() {
  command -v "$1" >/dev/null
}

# install_packages WHAT PACKAGE...
install_packages() {
  local what=$1 as_root=()
  shift
  has apt-get || fail "this needs $what. Install it with your package manager (on Debian: $*) and run this again."
  if ((EUID != 0)); then
    has sudo || fail "this needs $what. As root, run: apt-get install $*"
    as_root=(sudo)
  fi
  say "installing $what: ${as_root[*]:+sudo }apt-get install $*"
  "${as_root[@]}" apt-get -qq update >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq install -y --no-install-recommends "$@" >&2
}

# install_from_conda_forge PREFIX PACKAGE
install_from_conda_forge() {
  say "installing $2 from conda-forge in $1"
  # An install that was cut short leaves a prefix to finish, which `create` would refuse.
  local verb=create
  [[ -d $1/conda-meta ]] && verb=install
  micromamba "$verb" -q -y -p "$1" -c conda-forge "$2" >&2
}

# once DIRECTORY COMMAND...: has COMMAND fill DIRECTORY, unless an earlier run finished doing so.
once() {
  local directory=$1
  shift
  mkdir -p "$cache"
  (
    flock 9
    [[ -e $directory.done && -d $directory ]] || { rm -f "$directory.done" && "$@" && touch "$directory.done"; }
  ) 9>"$directory.lock"
}
