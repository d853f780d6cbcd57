#!/usr/bin/env bash
# Every public function of the headers in FOLDER is in one of the interface programs beside this
# script. It goes by names, so it misses a new overload. Usage: check_listed.sh FOLDER
set -euo pipefail
shopt -s nullglob

# Relies on clang-format: only a class's own declarations are indented by two.
public_functions() {
  awk '
    FNR == 1 { owner = ""; hidden = detail = 0 }
    # A namespace with one declaration ends without a comment.
    detail { detail = !(/^}  \/\/ namespace/ || (/^}$/ && FNR == opened + 2)); next }
    /^namespace (detail|executorch)/ { detail = 1; opened = FNR; next }
    { sub(/ *\/\/.*/, "") }
    /^class .*[{]$/ { owner = $2 ~ /^MILLPOND_/ ? $3 : $2; owner = owner ~ /^\[/ ? $3 : owner; hidden = 1 }
    /^ public:/ { hidden = 0 }
    /^ private:/ { hidden = 1 }
    /^};/ { owner = ""; hidden = 0 }
    hidden || /^#|^typedef|^using|operator|~|^  static constexpr [^(]* = / { next }
    (owner == "" ? /^[^ ]/ : /^  [^ ]/) && match($0, /[A-Za-z_][A-Za-z_0-9]*\(/) {
      name = substr($0, RSTART, RLENGTH - 1)
      while (!/[;{}]$/ && (getline rest) > 0) $0 = $0 rest
      if (name != owner && !/ override/) print (owner == "" ? "" : owner "::") name
    }' "$@"
}

listed=$(cat "$(dirname "$0")"/*interface.c*)
functions=$(public_functions "$1"/*.h "$1"/adapters/*.h)
[[ -n $functions ]] || { echo "There are no functions in $1" && exit 1; }
status=0
for name in $functions; do
  if [[ ! $listed =~ (\&|\ )${name/::/(<[^>]*>)?::}[\(\)\<,\;] ]]; then
    echo "$name is public, and no program in tests/surface names it"
    status=1
  fi
done
exit $status
