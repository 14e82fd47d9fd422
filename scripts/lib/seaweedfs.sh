# shellcheck shell=bash
# Installs SeaweedFS, the S3 server that tests and benchmarks use.

# shellcheck source=scripts/lib/install.sh
. "$(dirname "${BASH_SOURCE[0]}")/install.sh"

seaweedfs_version=4.18
seaweedfs=$cache/seaweedfs-$seaweedfs_version

prepare_seaweedfs() {
  [[ -e $seaweedfs.done ]] || has micromamba || fail "the S3 server comes from conda-forge. Put micromamba on PATH."
  once "$seaweedfs" install_from_conda_forge "$seaweedfs" "seaweedfs=$seaweedfs_version" ||
    fail "could not install SeaweedFS. Check that micromamba can reach conda-forge."
}
