# The start of every job, below the settings that payload.py writes: find or unpack Python, then run job.py.
set -eu
exec 2>&1
export CLUSTERBIN_JOB_START=$(date +%s.%N)
export PATH=${PATH:-}${PATH:+:}/usr/bin:/bin
fail() { echo "error: the worker $HOSTNAME $1" && exit 1; }

if [ -n "$image" ] && [ -z "${CLUSTERBIN_IN_IMAGE:-}" ]; then
    runtime=$(command -v apptainer || command -v singularity) || fail "has no apptainer to start batch.image"
    [ ! -d "$jobs_folder" ] || export APPTAINER_BIND=${APPTAINER_BIND:-}${APPTAINER_BIND:+,}$jobs_folder
    CLUSTERBIN_IN_IMAGE=1 exec "$runtime" exec --bind "$PWD" "$image" bash "$0" "$@"
fi

# HTCondor puts copies of our files into the working directory; Slurm does not.
find_file() { if [ -e "${1##*/}" ]; then echo "$PWD/${1##*/}"; else echo "$1"; fi; }
unpack() { tar -xzf "$(find_file "$1")" -C "$work"; }
work=$(realpath "$(mktemp -d)")
trap 'rm -rf "$work"' EXIT
[ -z "$token" ] || export BEARER_TOKEN_FILE=$(find_file "$token")
[ -z "$proxy" ] || [ -e "${X509_USER_PROXY:-}" ] || export X509_USER_PROXY=$proxy
for file in ${proxy:+"$X509_USER_PROXY"} ${token:+"$BEARER_TOKEN_FILE"} "$(find_file "$code_archive")"; do
    [ -e "$file" ] || fail "does not see $file; keep your credentials and CLUSTERBIN_JOBS in a shared folder"
done

unpack "$code_archive"
unpack "$project_archive"
unset LAW_CONFIG_FILE PYTHONHOME
export CLUSTERBIN_SNAPSHOT=$work/project LAW_HOME=$work/law NUMBA_CACHE_DIR=$work/numba HOME=$work TMPDIR=$work
export PYTHONPATH=$work/code PYTHONNOUSERSITE=1 OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1

sees_environment() { (cd "$site_packages" && ls -d $versions && "$python" -c '') &>/dev/null; }
if [ -n "${python_archive:-}" ] && ! sees_environment; then
    unpack "$python_archive"
    packages=$work/packages cache=$worker_cache/clusterbin-$(id -u)
    [ "$worker_cache" = . ] || mkdir -m 700 "$cache" 2>/dev/null || true
    if [ -O "$cache" ] && [ ! -L "$cache" ]; then
        packages=$(realpath "$cache")/$(basename "$python_archive" .tar.gz)
        flock "$cache" sh -c '[ -e "$1.whole" ] || { cp -aT "$0" "$1" && touch "$1.whole"; }' "$work/packages" "$packages"
    fi
    export PYTHONHOME=$work PYTHONPATH=$work/code:$packages PATH=$work/bin:$PATH
    export LD_LIBRARY_PATH=$work/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
    python=$work/bin/python
elif [ ! -x "$python" ]; then
    fail "does not see $python; set batch.shared_filesystem to false"
fi
cd "$work"
"$python" -P -m tasks.batch.job "$1"
