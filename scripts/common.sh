# shellcheck shell=bash
# Shared by the scripts: finds and installs what is missing, and builds.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
# shellcheck disable=SC2034  # For the scripts that source this one.
ctest=(ctest --parallel "$jobs" --output-on-failure --no-tests=error --timeout 600)
missing=()

say() { printf '==> %s\n' "$*" >&2; }

# want_command COMMAND PACKAGE
want_command() { command -v "$1" >/dev/null || missing+=("$2"); }

# want_header HEADER PACKAGE. Asks the compiler, so that a copy from anywhere counts.
want_header() {
  printf '#if !__has_include(<%s>)\n#error\n#endif\n' "$1" |
    "${CXX:-c++}" -E -x c++ - &>/dev/null || missing+=("$2")
}

want_build_tools() {
  want_command "${CXX:-c++}" g++
  want_command cmake cmake
  command -v ninja >/dev/null || want_command make make
  want_header CLI/CLI.hpp libcli11-dev
  want_header nlohmann/json.hpp nlohmann-json3-dev
}

# Installs the packages that the want_ functions found missing. With none, it does nothing.
install_missing() {
  ((${#missing[@]} > 0)) || return 0
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120)
  if ! command -v apt-get >/dev/null; then
    say "Install your system's equivalents of these Debian packages: ${missing[*]}"
    exit 1
  elif ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
      say "There is no sudo here. As root, run: apt-get install ${missing[*]}"
      exit 1
    fi
    apt=(sudo "${apt[@]}")
  fi
  say "Installing what is missing: ${missing[*]}"
  # One unreachable repository fails the update, and need not stop the install.
  "${apt[@]}" update >&2 || true
  "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >&2
  missing=()
}

# build DIRECTORY [CMAKE_OPTION...]
# The array `targets`, if the caller has one, limits what is built.
build() {
  local directory=$1 generator=()
  shift
  if [[ ! -e $directory/CMakeCache.txt && -z ${CMAKE_GENERATOR:-} ]] && command -v ninja >/dev/null; then
    generator=(-G Ninja)
  fi
  say "Building in $directory"
  cmake -S "$root" -B "$directory" "${generator[@]}" "$@"
  cmake --build "$directory" --parallel "$jobs" --target "${targets[@]:-all}"
}
