# Joins the files of page/ into one page, as two C++ strings with the data to go between them.
# Usage: cmake -DSCRIPTS=a.js,b.js -DOUTPUT=page_text.h -P embed.cmake
cmake_minimum_required(VERSION 3.22)

# The page's policy allows only the style and the script that have these hashes.
function(sha256_in_base64 result text)
  set(letters ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/)
  string(SHA256 hex "${text}")
  set(encoded "")
  foreach(bit RANGE 0 252 6)
    math(EXPR digit "${bit} / 4")
    string(SUBSTRING "${hex}0" ${digit} 2 byte)
    math(EXPR value "(0x${byte} >> (2 - ${bit} % 4)) & 63")
    string(SUBSTRING ${letters} ${value} 1 letter)
    string(APPEND encoded ${letter})
  endforeach()
  set(${result} "${encoded}=" PARENT_SCOPE)
endfunction()

set(folder ${CMAKE_CURRENT_LIST_DIR}/page)
file(READ ${folder}/style.css STYLE)
# An inline module cannot import another, so they share one scope and their names must differ.
set(SCRIPT "")
string(REPLACE "," ";" scripts ${SCRIPTS})
foreach(script IN LISTS scripts)
  file(READ ${folder}/${script} text)
  string(REGEX REPLACE "\nimport [^;]*;" "" text "\n${text}")
  string(REPLACE "\nexport " "\n" text "${text}")
  string(APPEND SCRIPT "${text}")
endforeach()
sha256_in_base64(STYLE_HASH "${STYLE}")
sha256_in_base64(SCRIPT_HASH "${SCRIPT}")

set(DATA ")page\";\ninline constexpr std::string_view kPageAfterData = R\"page(")
file(READ ${folder}/page.html page)
string(CONFIGURE "${page}" page @ONLY)
file(WRITE ${OUTPUT} "#pragma once\n#include <string_view>\n"
  "inline constexpr std::string_view kPageBeforeData = R\"page(${page})page\";\n")
