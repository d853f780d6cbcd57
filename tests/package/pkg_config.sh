#!/usr/bin/env bash
# A C program builds against the unpacked tarball with nothing but pkg-config's flags.
# shellcheck source=tests/package/common.sh
source "$(dirname "$0")/common.sh"
skip_without pkg-config

prefix=$work/prefix
unpack_tarball "$prefix"
export PKG_CONFIG_LIBDIR=$prefix/$LIBDIR/pkgconfig PKG_CONFIG_PATH=
pkg-config --exact-version="$VERSION" millpond
export LD_LIBRARY_PATH=$prefix/$LIBDIR

for mode in --libs --static; do
  flags=$(pkg-config --cflags --libs $mode millpond)
  # shellcheck disable=SC2086  # The flags are several words.
  "$CC" -std=c99 -pedantic -Wall -Wextra -Werror "$here/consumer_c/main.c" $flags -o "$work/consumer"
  "$work/consumer"
  check_linkage "$work/consumer" "$prefix"
done
