#!/usr/bin/env bash
# A parent project fetches Millpond from a git URL, and gets the library and nothing else.
# shellcheck source=tests/package/common.sh
source "$(dirname "$0")/common.sh"
skip_without git

# A repository of the files as they are now, as the source may have none, or uncommitted changes.
origin=$work/origin
mkdir "$origin"
cp -r "$SOURCE"/{CMakeLists.txt,LICENSE,bench,cli,cmake,examples,include,src,tests} "$origin"
unset "${!GIT_@}"
export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
git -C "$origin" init --quiet --initial-branch=main
git -C "$origin" add --all
git -C "$origin" -c user.name=test -c user.email=test@example.invalid commit --quiet --message=Copy

options=(-DMILLPOND_URL="file://$origin")
((HAS_CUDA)) || options+=(-DMILLPOND_CUDA=OFF)
[[ $KIND == SHARED_LIBRARY ]] || options+=(-DMILLPOND_SHARED=OFF)
cp -r "$here"/{parent,consumer,consumer_c} "$work"
cmake -S "$work/parent" -B "$work/build" "${options[@]}"
cmake --build "$work/build" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"

for program in consumer consumer_c; do
  "$work/build/$program"
  check_linkage "$work/build/$program" "$work/build"
done
cmake --install "$work/build" --prefix "$work/installed"
for leak in installed build/compile_commands.json build/CPackConfig.cmake; do
  [[ ! -e $work/$leak ]] || fail "The parent did not ask for $leak"
done
