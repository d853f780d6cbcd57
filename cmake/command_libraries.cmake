# The two header libraries of the command and the benchmark: those installed, or else pinned releases.
# Either target may still be missing.

include(${CMAKE_CURRENT_LIST_DIR}/fetch_headers.cmake)

find_package(CLI11 2.1 QUIET)
if(NOT TARGET CLI11::CLI11)
  millpond_fetch_headers(CLI11 https://github.com/CLIUtils/CLI11/archive/refs/tags/v2.4.2.tar.gz
    f2d893a65c3b1324c50d4e682c0cdc021dd0477ae2c048544f39eed6654b699a)
endif()

find_package(nlohmann_json 3.9 QUIET)
if(NOT TARGET nlohmann_json::nlohmann_json)
  millpond_fetch_headers(nlohmann_json
    https://github.com/nlohmann/json/releases/download/v3.11.3/json.tar.xz
    d6c65aca6b1ed68e7a182f4757257b107ae403032760ed6ef121c9d55e81757d)
endif()
