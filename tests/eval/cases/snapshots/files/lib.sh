# Shared by backup.sh and prune.sh, which set $dir.

die() {
    printf '%s: %s\n' "${0##*/}" "$1" >&2
    exit 1
}

lock() {
    mkdir "$dir/.lock" 2>/dev/null || die "cannot lock $dir"
    trap 'rmdir "$dir/.lock"' EXIT
}

# Prints the number of each snapshot.
numbers() {
    for path in "$dir"/*.snap; do
        [ -f "$path" ] || continue
        name=${path##*/}
        echo "${name%.snap}"
    done
}
