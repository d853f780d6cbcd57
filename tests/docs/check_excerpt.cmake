# Fails unless the file EXCERPT is a run of whole lines from ORIGINAL, apart from their indentation.

foreach(file EXCERPT ORIGINAL)
  file(READ ${${file}} text)
  string(REGEX REPLACE "\n +" "\n" ${file}_lines "\n${text}")
endforeach()
string(FIND "${ORIGINAL_lines}" "${EXCERPT_lines}" position)
if(position EQUAL -1 OR NOT EXCERPT_lines MATCHES "[^\n]")
  message(FATAL_ERROR "These lines are not in ${ORIGINAL}:${EXCERPT_lines}")
endif()
