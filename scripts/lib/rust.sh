# shellcheck shell=bash
# Prepares this shell for cargo: a C toolchain, libclang, and a prebuilt RocksDB where one can be had.

# shellcheck source=scripts/lib/install.sh
. "$(dirname "${BASH_SOURCE[0]}")/install.sh"

# Nothing checks this when linking, so it must be the version that librocksdb-sys bundles.
rocksdb_version=11.8.1

use_rocksdb() {
  local prefix=$cache/rocksdb-$rocksdb_version host
  local rpath=-Clink-arg=-Wl,-rpath,$prefix/lib
  if [[ ! -e $prefix.done ]] && ! has micromamba; then
    say "a first build compiles RocksDB, for 15 minutes on two cores. With micromamba on PATH, a prebuilt one is used."
    return
  fi
  once "$prefix" install_from_conda_forge "$prefix" "rocksdb=$rocksdb_version" ||
    fail "could not install RocksDB. Without micromamba on PATH it is compiled."
  host=$(rustc --print host-tuple | tr 'a-z-' 'A-Z_')
  export ROCKSDB_LIB_DIR=$prefix/lib
  # Unlike RUSTFLAGS, this adds to the flags in .cargo/config.toml.
  export "CARGO_TARGET_${host}_RUSTFLAGS=$rpath"
  # Examples in the docs are linked by rustdoc, which has flags of its own.
  export "CARGO_TARGET_${host}_RUSTDOCFLAGS=$rpath"
}

prepare_rust() {
  has cargo || fail "this needs Rust 1.95 or later. Install it with rustup and run this again."
  { has c++ && has make; } || install_packages "a C++ compiler and make" build-essential
  [[ -n ${LIBCLANG_PATH:-} ]] || has clang || compgen -G '/usr/lib/llvm-*/lib/libclang.so' >/dev/null ||
    install_packages libclang libclang-dev
  use_rocksdb
  # Compiled dependencies outlive the checkout. The programs themselves still appear in target/.
  export CARGO_BUILD_BUILD_DIR=${CARGO_BUILD_BUILD_DIR:-$cache/build}
  export CARGO_TARGET_DIR=$root/target
}

# build CARGO-ARGUMENT...: always with the whole workspace's features, so that every script reuses one set of dependencies.
build() {
  prepare_rust
  (cd "$root" && cargo build --workspace --locked "$@")
}
