#!/usr/bin/env bash
# Installs a build, moves the prefix, and uses it from outside the checkout.
# Usage: use_installed.sh CMAKE BUILD_DIR [COMMAND_UNDER_PREFIX]
set -euxo pipefail
cmake=$1 build=$2 command=${3:-}

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
unset DESTDIR

"$cmake" --install "$build" --prefix "$work/first"
mv "$work/first" "$work/moved here"
cp -r "$(dirname "$0")/consumer" "$work/consumer"

"$cmake" -S "$work/consumer" -B "$work/build" -DCMAKE_PREFIX_PATH="$work/moved here"
"$cmake" --build "$work/build"
"$work/build/consumer"

if [[ -n $command ]]; then
  "$work/moved here/$command" info
  # The library must be the installed one, and not that of the build tree.
  libraries=$(ldd "$work/moved here/$command")
  [[ $libraries != *libmillpond* || $libraries == *"=> $work/moved here/"* ]]
  [[ $libraries != *libcuda* ]]
fi
