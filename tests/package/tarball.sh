#!/usr/bin/env bash
# Projects in C++ and in C alone find the unpacked tarball with CMake.
# shellcheck source=tests/package/common.sh
source "$(dirname "$0")/common.sh"

prefix="$work/moved here"
unpack_tarball "$prefix"
if grep -rIlF -e "$SOURCE/" -e "$BUILD/" "$prefix"; then
  fail "Those files name the source or the build tree"
fi
run_consumer consumer "$prefix"
run_consumer consumer_c "$prefix"
run_command "$prefix"
