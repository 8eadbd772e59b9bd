# shellcheck shell=bash
# What demo, test and bench share: installing what is missing, and building PerFlow into .venv.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cd "$root"

# For the MPI example in a sandbox cluster.
# shellcheck disable=SC2034
base_packages=(gcc libc6-dev cmake make python3-venv slurmctld slurmd slurm-client libslurm-dev
    slurm-wlm-basic-plugins munge openmpi-bin libopenmpi-dev libpmix-dev)

say() { printf '\n== %s\n' "$*" >&2; }

as_root() {
    if [ "$(id -u)" = 0 ]; then
        "$@"
    elif command -v sudo >/dev/null; then
        sudo "$@"
    else
        echo "This needs root, and there is no sudo. Run it as root, then try again: $*" >&2
        return 1
    fi
}

install_packages() {
    if ! command -v dpkg-query >/dev/null; then
        say "This is not Debian, so nothing is installed. It needs the equivalents of: $*"
        return
    fi
    local missing=() package
    for package in "$@"; do
        [[ $(dpkg-query -W -f='${db:Status-Status}\n' "$package" 2>/dev/null) =~ (^|$'\n')installed ]] ||
            missing+=("$package")
    done
    [ ${#missing[@]} = 0 ] && return
    say "Installing with apt-get: ${missing[*]}"
    as_root sh -c 'export DEBIAN_FRONTEND=noninteractive; apt-get update -qq &&
        apt-get install -y -qq --no-install-recommends "$@"' apt-get "${missing[@]}" >/dev/null
}

# A checksum of what the build depends on. Python files count by name, since they are used in place.
build_inputs() {
    { find plugin -name '*.py' | sort; find observer runtime tools/{memory_sampler,trace} CMakeLists.txt pyproject.toml -type f -print0 |
        sort -z | xargs -0 cat; } | cksum
}

is_built() {
    [ -x .venv/bin/pytest ] && [ "$(cat .venv/built 2>/dev/null)" = "$(build_inputs)" ]
}

# Takes what pip is to install: . or .[dev]
build_perflow() {
    say "Building PerFlow into .venv, with its Python packages"
    # The system's Python is one that every user can run, which the tests of several users need.
    local python=/usr/bin/python3
    "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || python=python3
    [ -x .venv/bin/pip ] || "$python" -m venv .venv
    .venv/bin/pip install --quiet --disable-pip-version-check --editable "$1"
    export PATH="$root/.venv/bin:$PATH"
    # pip compiles no editable package, and without bytecode each command takes twice as long.
    python -m compileall -q plugin
    build_inputs >.venv/built
    if [ "$(id -u)" = 0 ]; then
        export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
    fi
}

# Debian's arm64 kernel, for the emulated machine that has a PMU. The system's packages are untouched.
download_guest_kernel() {
    local folder=$root/.cache/guest
    [ -f "$folder/vmlinuz" ] && return
    command -v apt-get >/dev/null || return 0
    say "Downloading Debian's arm64 kernel into .cache/guest"
    mkdir -p "$folder/apt/lists/partial"
    local options=(-o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User=root
        -o "Dir::State::Lists=$folder/apt/lists" -o Dir::State::status=/dev/null -o "Dir::Cache=$folder/apt")
    apt-get "${options[@]}" update -qq
    local package
    package=$(apt-cache "${options[@]}" depends linux-image-cloud-arm64 |
        awk '/Depends: linux-image/ { print $2 }')
    (cd "$folder/apt" && apt-get "${options[@]}" download -qq "$package")
    dpkg-deb --fsys-tarfile "$folder"/apt/*.deb | tar -xO --wildcards './boot/vmlinuz-*' >"$folder/partial"
    mv "$folder/partial" "$folder/vmlinuz"
    rm -r "$folder/apt"
}

# speedscope's schema, and the linter of the pages' scripts. PerFlow itself needs no Node.
download_node_tools() {
    if ! command -v npm >/dev/null; then
        say "There is no npm, so speedscope's schema is not checked, nor are the scripts linted"
    elif [ ! -x "$root/.cache/node/node_modules/.bin/biome" ]; then
        npm install --silent --ignore-scripts --prefix "$root/.cache/node" speedscope@1 @biomejs/biome@~2.3
    fi
}

# Unpacks Debian's packages, $2 and on, into .cache/$1. Installing them would start their servers.
download_server() {
    local folder=$root/.cache/$1 package libraries=()
    shift
    command -v apt-get >/dev/null || return 0
    if [ ! -d "$folder/usr" ]; then
        say "Unpacking Debian's $* into $folder"
        mkdir -p "$folder"
        as_root apt-get update -qq
        (cd "$folder" && apt-get -o APT::Sandbox::User=root download -qq "$@")
        for package in "$folder"/*.deb; do dpkg-deb -x "$package" "$folder"; done
    fi
    for package in "$folder"/*.deb; do
        mapfile -t -O ${#libraries[@]} libraries < <(dpkg-deb -f "$package" Depends |
            grep -oE '\blib[a-z0-9.+-]+' | grep -v ^libjs)
    done
    install_packages "${libraries[@]}"
}

# Debian 13 has promtool in a package of its own.
download_prometheus() {
    local names=(prometheus)
    [ -z "$(apt-cache search --names-only '^promtool$' 2>/dev/null)" ] || names+=(promtool)
    download_server prometheus "${names[@]}"
}

# Installs conda-forge's packages, $2 and on, into .cache/$1. The tests of one that cannot be had skip.
download_from_conda_forge() {
    [ -d "$root/.cache/$1/lib" ] && return
    say "Installing ${*:2} into .cache/$1"
    micromamba create -q -y -p "$root/.cache/$1" -c conda-forge "${@:2}" >/dev/null ||
        say "micromamba could not install ${*:2}"
}

# RHEL 8's C library, and a C++ library that is no newer than RHEL 8's.
download_old_glibc() {
    local machine=64
    [ "$(uname -m)" = x86_64 ] || machine=$(uname -m)
    download_from_conda_forge glibc-2.28 "sysroot_linux-$machine=2.28" 'libstdcxx-ng<9'
}

# Takes such as python-3.8, python-3.14t or openjdk-21.
download_interpreters() {
    local name version package
    for name in "$@"; do
        version=${name#*-} package=${name%-*}
        [[ $version != *t ]] || package="python-freethreading"
        download_from_conda_forge "interpreters/$name" "$package=${version%t}"
    done
}

# Takes such as mpich-4.3 or openmpi-5.
download_mpis() {
    local name
    for name in "$@"; do
        download_from_conda_forge "mpi/$name" "${name/-/=}"
    done
}
