#!/usr/bin/env bash
# The .deb has the dependencies, layout and scripts that Debian expects, and works unpacked.
# shellcheck source=tests/package/common.sh
source "$(dirname "$0")/common.sh"
skip_without dpkg-deb dpkg-shlibdeps file

pack DEB
deb=$(echo "$work"/packed/*.deb)
dpkg-deb --raw-extract "$deb" "$work/root"
control=$work/root/DEBIAN
prefix=$work/root/usr
cat "$control/control"

[[ $(dpkg-deb --field "$deb" Version) == "$VERSION" ]] || fail "The version is not $VERSION"
depends=$(dpkg-deb --field "$deb" Depends)
[[ $depends != *cuda* && $depends != *nvidia* && $depends != *millpond* ]] ||
  fail "It must install with no driver"

if dpkg-deb --contents "$deb" | grep -vE '^(-rw-r--r--|[-d]rwxr-xr-x|lrwxrwxrwx) root/root .* \./usr/'; then
  fail "Those entries are outside /usr, or have the wrong owner or mode"
fi

files=(include/millpond/c_api.h share/doc/millpond/copyright "$LIBDIR/pkgconfig/millpond.pc")
if [[ $KIND == SHARED_LIBRARY ]]; then
  files+=("$LIBDIR"/libmillpond.so{,".${VERSION%%.*}",".$VERSION"})
  [[ $depends == *"libc6 (>="* && $depends == *"libstdc++6 (>="* ]] || fail "A runtime is missing"
  grep -q "^libmillpond ${VERSION%%.*} millpond (>= $VERSION)" "$control/shlibs" ||
    fail "Other packages could not depend on it"
  for script in postinst postrm; do
    grep -q ldconfig "$control/$script" || fail "$script does not run ldconfig"
  done
else
  files+=("$LIBDIR/libmillpond.a")
  [[ $depends == *libstdc++-dev* ]] || fail "Linking it needs the C++ runtime"
fi
for file in "${files[@]}"; do
  [[ -e $prefix/$file ]] || fail "/usr/$file is missing"
done

run_consumer consumer_c "$prefix"
run_command "$prefix"
