#!/usr/bin/env bash
# The start of every job: find or unpack Python, our code and the analysis, then hand over to law.
set -eu
exec >>"${2:-/dev/stdout}" 2>&1 # into the log that law sends back
source ./job_settings.sh
export PATH=${PATH:-}${PATH:+:}/usr/bin:/bin

unpack() { mkdir -p "$2" && tar -xzf "$1" -C "$2"; }

python_in() { PYTHONHOME=$1 PYTHONPATH=$1/packages LD_LIBRARY_PATH=$1/lib "$1/bin/python" "${@:2}"; }

install_environment() {
    unpack python_*.tar.gz "$1"
    python_in "$1" -c '
import sys
from XRootD import client
status = client.FileSystem(sys.argv[1]).copy(sys.argv[1], sys.argv[2], force=True)[0]
sys.exit(0 if status.ok else f"error: cannot fetch {sys.argv[1]}: {status.message}")
' "$packages_url" "$PWD/packages.tar.gz"
    echo "$packages_checksum  packages.tar.gz" | sha256sum --check --quiet
    unpack packages.tar.gz "$1"
    rm packages.tar.gz
}

unpack project_*.tar.gz project
export CLUSTERBIN_SNAPSHOT=$PWD/project
export LAW_HOME=$PWD/.law NUMBA_CACHE_DIR=$PWD/.numba HOME=$PWD
[ -z "$token_file" ] || export BEARER_TOKEN_FILE=$PWD/$token_file

if [ -n "$shared_python" ]; then
    ln -s / project/files
    export PATH=$shared_python:$PATH PYTHONPATH=$shared_code
else
    unpack code_*.tar.gz code
    # Jobs of one user on one machine share the environment; it is renamed into place when whole.
    cache=$(realpath -m "$worker_cache")/clusterbin-$(id -u)
    mkdir -m 700 "$cache" 2>/dev/null || true
    [ -O "$cache" ] && [ ! -L "$cache" ] || cache=$PWD
    home=$cache/$(basename python_*.tar.gz .tar.gz)_${packages_checksum:0:16}
    (
        flock 9 || true # only spares work
        if [ ! -d "$home" ]; then
            partial=$(mktemp -d "$home.XXXXXX")
            trap 'rm -rf "$partial"' EXIT
            install_environment "$partial"
            mv -T "$partial" "$home" || [ -d "$home" ]
        fi
    ) 9>"$cache/lock"
    export PYTHONHOME=$home PYTHONPATH=$PWD/code:$home/packages PYTHONNOUSERSITE=1 PATH=$home/bin:$PATH
    export LD_LIBRARY_PATH=$home/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
fi

exec bash htcondor_wrapper*.sh "$1"
