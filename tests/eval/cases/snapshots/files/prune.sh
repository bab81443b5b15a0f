#!/bin/sh
# Usage: prune.sh DIRECTORY KEEP
set -eu
. "$(dirname "$0")/lib.sh"

[ $# -eq 2 ] || die "usage: prune.sh DIRECTORY KEEP"
dir=$1
keep=$2
case $keep in
'' | 0* | *[!0-9]*) die "KEEP must be a positive number" ;;
esac
lock

while [ "$(($(numbers | wc -l)))" -gt "$keep" ]; do
    oldest=$(numbers | sort -n | head -n 1)
    rm -- "$dir/$oldest.snap"
done
