#!/bin/sh
# Usage: backup.sh DIRECTORY DUMP-COMMAND [ARGUMENT...]
set -eu
. "$(dirname "$0")/lib.sh"

[ $# -ge 2 ] || die "usage: backup.sh DIRECTORY DUMP-COMMAND [ARGUMENT...]"
dir=$1
shift
lock

last=$(numbers | sort -n | tail -n 1)
next=$((${last:-0} + 1))

"$@" >"$dir/.partial" || die "the dump failed"
mv "$dir/.partial" "$dir/$next.snap"
echo "$dir/$next.snap"
