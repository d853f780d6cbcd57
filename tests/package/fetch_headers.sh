#!/usr/bin/env bash
# A header library that is not installed is fetched, and one that cannot be does not end the build.
# shellcheck source=tests/package/common.sh
source "$SOURCE/tests/package/common.sh"
cd "$work"

mkdir -p release/include project
echo '#define ANSWER 0' >release/include/small.h
echo 'message(FATAL_ERROR "Its own build was read")' >release/CMakeLists.txt
tar czf small.tar.gz release
echo -e '#include <small.h>\nint main(void) { return ANSWER; }' >project/main.c
cat >project/CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.22)
project(user C)
include($ENV{SOURCE}/cmake/fetch_headers.cmake)
millpond_fetch_headers(Small ${url} ${sum})
if(TARGET Small::Small)
  add_executable(user main.c)
  target_link_libraries(user Small::Small)
endif()
END

# builds FOLDER [OPTION...]: succeeds if the program was made. A failure of CMake ends the test.
builds() {
  cmake -S project -B "$1" "-Durl=file://$work/small.tar.gz" "-Dsum=$sum" "${@:2}" || exit
  cmake --build "$1" || exit
  [[ -x $1/user ]]
}

sum=$(sha256sum small.tar.gz | cut -d' ' -f1)
builds fetched
! builds other "-Dsum=${sum//?/0}" || exit 1
! builds other -DFETCHCONTENT_FULLY_DISCONNECTED=ON || exit 1
rm small.tar.gz
builds fetched
! builds other -DFETCHCONTENT_FULLY_DISCONNECTED=OFF || exit 1
builds other "-DFETCHCONTENT_SOURCE_DIR_SMALL=$work/release"
