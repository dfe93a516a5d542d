set -euo pipefail
export LC_ALL=C # a decimal point, whatever the user's locale

# save FILE COMMAND...: FILE gets all that COMMAND prints or stays as it was, so a step is safe to repeat.
save() {
    local file=$1
    shift
    [[ -d ${file%/*} ]] || mkdir -p "${file%/*}"
    "$@" >"$file.part"
    mv "$file.part" "$file"
}
