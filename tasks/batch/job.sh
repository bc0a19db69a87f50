#!/usr/bin/env bash
# The start of every job: find or unpack Python, our code and the analysis, then hand over to law.
set -eu
source ./job_settings.sh
export PATH=${PATH:-}${PATH:+:}/usr/bin:/bin

unpack() { mkdir "$2" && tar -xzf "$1" -C "$2"; }

unpack project_*.tar.gz project
export CLUSTERBIN_SNAPSHOT=$PWD/project
export LAW_HOME=$PWD/.law NUMBA_CACHE_DIR=$PWD/.numba HOME=$PWD
[ -z "$token_file" ] || export BEARER_TOKEN_FILE=$PWD/$token_file

if [ -n "$shared_python" ]; then
    ln -s / project/files
    export PATH=$shared_python:$PATH PYTHONPATH=$shared_code
else
    unpack code_*.tar.gz code
    # Jobs of one user on one machine share the unpacked environment; it is renamed into place when whole.
    archive=$(echo environment_*.tar.gz)
    cache=/tmp/clusterbin-$(id -u)
    mkdir -m 700 "$cache" 2>/dev/null || true
    [ -O "$cache" ] && [ ! -L "$cache" ] || cache=$PWD
    home=$cache/${archive%.tar.gz}
    if [ ! -d "$home" ]; then
        partial=$(mktemp -d "$home.XXXXXX")
        trap 'rm -rf "$partial"' EXIT
        tar -xzf "$archive" -C "$partial"
        mv -T "$partial" "$home" 2>/dev/null || rm -rf "$partial"
    fi
    export PYTHONHOME=$home PYTHONPATH=$PWD/code:$home/packages PYTHONNOUSERSITE=1 PATH=$home/bin:$PATH
    export LD_LIBRARY_PATH=$home/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
fi

exec bash htcondor_wrapper*.sh "$@"
