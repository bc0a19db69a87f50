#!/usr/bin/env bash
# ./setup.sh COMMAND...   set up if needed, then run the command
# source setup.sh         set up if needed, then activate (bash and zsh)
#
# CLUSTERBIN_VENV    where the environment goes (default: .venv beside this file)
# CLUSTERBIN_PYTHON  the Python to build it on (default: the first one of 3.11 to 3.13 on PATH)

_clusterbin_find_python() {
    local candidate
    for candidate in "${CLUSTERBIN_PYTHON:-python3}" python3.13 python3.12 python3.11; do
        if "$candidate" -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14))' 2>/dev/null; then
            "$candidate" -c 'import sys; print(sys.executable)'
            return
        fi
        [ -z "${CLUSTERBIN_PYTHON:-}" ] || break
    done
    echo "clusterbin needs Python 3.11, 3.12 or 3.13 (luigi does not run on 3.14); set CLUSTERBIN_PYTHON to one" >&2
    return 1
}

_clusterbin_install() (
    cd "$1" || exit
    venv=$2
    echo "Installing clusterbin into $venv" >&2
    [ -x "$venv/bin/python" ] || python=$(_clusterbin_find_python) || exit
    if uv --version >/dev/null 2>&1; then
        [ -x "$venv/bin/python" ] || uv venv --quiet --python "$python" "$venv" || exit
        uv pip install --quiet --python "$venv/bin/python" --compile-bytecode -c constraints.txt -e '.[dev]' || exit
    else
        [ -x "$venv/bin/python" ] || "$python" -m venv --without-pip "$venv" || exit
        "$venv/bin/python" -m ensurepip >/dev/null || exit
        "$venv/bin/python" -m pip install --quiet -c constraints.txt -e '.[dev]' || exit
    fi
    # Ours finds a study's own modules, and its first line works in a path with a space, unlike pip's.
    printf '#!/usr/bin/env python\nimport gc\ngc.disable()\nfrom tasks.cli import run_law\nrun_law()\n' >"$venv/bin/law" || exit
    mkdir -p "$venv/law" && ln -sf "$1/law.cfg" "$venv/law/config"
)

_clusterbin_setup() {
    local root venv wanted
    root=$(CDPATH='' cd -- "$(dirname -- "$1")" >/dev/null && pwd) || return
    venv=${CLUSTERBIN_VENV:-$root/.venv}
    case $venv in /*) ;; *) venv=$PWD/$venv ;; esac

    # An LCG view or another law project would put its own packages before ours.
    if [ -n "${PYTHONPATH:-}${PYTHONHOME:-}" ]; then
        echo "clusterbin has its own packages: unsetting PYTHONPATH and PYTHONHOME" >&2
    fi
    unset PYTHONPATH PYTHONHOME

    wanted="$root $(cat "$root/pyproject.toml" "$root/constraints.txt" "$root/setup.sh" "$root/tasks/__init__.py" | cksum)"
    if [ "$(cat "$venv/installed" 2>/dev/null)" != "$wanted" ]; then
        _clusterbin_install "$root" "$venv" || return
        LAW_HOME=$venv/law LAW_CONFIG_FILE=$root/law.cfg "$venv/bin/python" "$venv/bin/law" index --quiet || return
        echo "$wanted" >"$venv/installed"
    fi

    export VIRTUAL_ENV="$venv" LAW_HOME="$venv/law"
    case $PATH in "$venv/bin:"*) ;; *) export PATH="$venv/bin:$PATH" ;; esac
}

if [ -n "${ZSH_VERSION:-}" ]; then
    _clusterbin_setup "$0" || return
elif [ "${BASH_SOURCE[0]}" != "$0" ]; then
    _clusterbin_setup "${BASH_SOURCE[0]}" || return
else
    _clusterbin_setup "$0" || exit
    [ $# -gt 0 ] || echo "Ready. Try: $0 law run Report"
    exec "$@"
fi

for _clusterbin_file in "$VIRTUAL_ENV"/lib/python3.*/site-packages/law/cli/completion.sh; do
    source "$_clusterbin_file"
done
unset _clusterbin_file
unset -f _clusterbin_find_python _clusterbin_install _clusterbin_setup
