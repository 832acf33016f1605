# shellcheck shell=bash
# What the test scripts share. They source it from the top of the source tree.

target=${CARGO_TARGET_DIR:-$PWD/target}
# shellcheck disable=SC2034 # Those scripts use it.
tools=${COYARD_TOOLS:-$target/tools}

fail() {
    echo "$0: $*" >&2
    exit 1
}

# Installs those that are missing. Checks that run side by side take turns.
debian_packages() {
    local package missing=() apt=(flock /var/lib/apt env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
    for package; do
        [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || apt=(sudo "${apt[@]}")
    "${apt[@]}" -o Acquire::Retries=3 update
    "${apt[@]}" -o Acquire::Retries=3 install -y --no-install-recommends "${missing[@]}" >/dev/null
}

# Moves to an empty project in $scratch, with $COYARD on PATH and a daemon of its own. All of it goes at exit.
enter_scratch() {
    scratch=$(mktemp -d)
    mkdir "$scratch/bin" "$scratch/project"
    ln -s "$(realpath "$COYARD")" "$scratch/bin/coyard"
    export PATH=$scratch/bin:$PATH COYARD_HOME=$scratch/home COYARD_CONFIG=$scratch/config.toml
    unset COYARD_TOKEN_FILE COYARD_OPERATION_ID
    trap '"$scratch/bin/coyard" daemon stop >/dev/null; rm -rf "$scratch"' EXIT
    cd "$scratch/project" || exit
}
