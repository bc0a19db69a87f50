# The start of every job, below the settings that payload.py writes: find or fetch Python, then run job.py.
set -euo pipefail
exec 2>&1
export CLUSTERBIN_JOB_START=$(date +%s.%N)
export PATH=${PATH:-}${PATH:+:}/usr/bin:/bin
fail() { echo "error: the worker $HOSTNAME $1" && exit 1; }

if [ -n "$image" ] && [ -z "${CLUSTERBIN_IN_IMAGE:-}" ]; then
    runtime=$(command -v apptainer || command -v singularity) || fail "has no apptainer to start batch.image"
    [ ! -d "$jobs_folder" ] || export APPTAINER_BIND=${APPTAINER_BIND:-}${APPTAINER_BIND:+,}$jobs_folder
    CLUSTERBIN_IN_IMAGE=1 exec "$runtime" exec --bind "$PWD" "$image" bash "$0" "$@"
fi

system=$(. /etc/os-release && echo "$PRETTY_NAME") || system=Linux
echo "worker $HOSTNAME: $system on $(uname -m), $(getconf GNU_LIBC_VERSION)"

# HTCondor and ARC put copies of our files into the working directory; Slurm does not.
find_file() { if [ -e "${1##*/}" ]; then echo "$PWD/${1##*/}"; else echo "$1"; fi; }
unpack() { tar -xzf "$(find_file "$1")" -C "$work"; }
work=$(realpath "$(mktemp -d)")
trap 'rm -rf "$work"' EXIT
[ -z "$token" ] || export BEARER_TOKEN_FILE=$(find_file "$token")
[ -z "$proxy" ] || [ -e "${X509_USER_PROXY:-}" ] || export X509_USER_PROXY=$proxy
[ -d "${X509_CERT_DIR:-}" ] || [ ! -d "$ca_folder" ] || export X509_CERT_DIR=$ca_folder
for file in ${proxy:+"$X509_USER_PROXY"} ${token:+"$BEARER_TOKEN_FILE"} "$(find_file "$code_archive")"; do
    [ -e "$file" ] || fail "does not see $file; keep your credentials and CLUSTERBIN_JOBS in a shared folder"
done

unpack "$code_archive"
unpack "$project_archive"
unset LAW_CONFIG_FILE PYTHONHOME
export CLUSTERBIN_SNAPSHOT=$work/project LAW_HOME=$work/law NUMBA_CACHE_DIR=$work/numba HOME=$work TMPDIR=$work
export PYTHONPATH=$work/code PYTHONNOUSERSITE=1 OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1

sees_environment() { (cd "$site_packages" && ls -d $versions && "$python" -c '') &>/dev/null; }
needs() { command -v "$1" >/dev/null || fail "has no $1 to fetch Python; set batch.image to an image that has it"; }

curl_to() { # FILE URL [OPTION...]
    curl --fail --silent --show-error --location --retry 3 --speed-time 60 ${proxy:+--cert "$X509_USER_PROXY"} \
        --capath "${X509_CERT_DIR:-/etc/grid-security/certificates}" --output "$@"
}

download() { # URL FILE
    if [[ $1 == root* ]]; then
        needs xrdcp
        xrdcp --nopbar "$1" "$2"
    else
        needs curl
        curl_to "$2" "$1" && return
        # Only a server that has refused gets the token, and through a pipe, as other users can see a command line.
        [ -n "$token_for_python" ] || return 1
        echo "Authorization: Bearer $(<"$BEARER_TOKEN_FILE")" | curl_to "$2" "$1" --header @-
    fi
}

fetch_python() { # FOLDER
    local archive=$work/python.tar.zst
    download "$python_url" "$archive" ||
        fail "cannot fetch $python_url; renew your credentials, or set CLUSTERBIN_OUTPUT to storage that it reaches"
    [ "$(sha256sum <"$archive")" = "$python_sha256  -" ] || fail "finds $python_url damaged; remove it"
    mkdir -p "$1"
    "$work/zstd" -dc "$archive" | tar -xf - -C "$1" ||
        fail "cannot unpack Python into $1; raise batch.disk_gb, or set batch.image to the submit node's system"
    echo "fetched Python: $(wc -c <"$archive") bytes"
    rm "$archive"
    touch "$1/whole"
}

if [ -n "${python_url:-}" ] && ! sees_environment; then
    # A cache that another user could have written is not used.
    cache=$worker_cache/clusterbin-$(id -u)
    [ "$worker_cache" = . ] || mkdir -m 700 "$cache" 2>/dev/null || true
    [ -O "$cache" ] && [ ! -L "$cache" ] || cache=$work
    export PYTHONHOME=$(realpath "$cache")/$(basename "$python_url" .tar.zst)
    {
        flock 9 # the worker's other jobs wait for the first
        [ -e "$PYTHONHOME/whole" ] || fetch_python "$PYTHONHOME"
    } 9>"$PYTHONHOME.lock"
    export PYTHONPATH=$work/code:$PYTHONHOME/packages PATH=$PYTHONHOME/bin:$PATH
    export LD_LIBRARY_PATH=$PYTHONHOME/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
    python=$PYTHONHOME/bin/python
elif [ ! -x "$python" ]; then
    fail "does not see $python; set batch.shared_filesystem to false"
fi
"$python" -c '' || fail "cannot run the submit node's Python; set batch.image to the submit node's system"
cd "$work"
"$python" -P -m tasks.batch.job "$1"
