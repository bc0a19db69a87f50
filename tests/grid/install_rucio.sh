#!/usr/bin/env bash
# install_rucio.sh FOLDER: install Rucio's server there, in an environment of its own, since its pins clash with ours.
set -euo pipefail

[[ ! -e $1/installed ]] || exit 0
if command -v uv >/dev/null; then
    uv venv --quiet --clear --python /usr/bin/python3 "$1"
    uv pip install --quiet --python "$1/bin/python" rucio==41.5.1
else
    /usr/bin/python3 -m venv --clear "$1"
    "$1/bin/pip" install --quiet rucio==41.5.1
fi
touch "$1/installed"
