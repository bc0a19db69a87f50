#!/usr/bin/env bash
# install.sh FOLDER: unpack Debian 13's HTCondor, Slurm, ARC and XRootD there, with their programs in FOLDER/bin.
#
# Nothing is installed system-wide, so no service starts. Needs Debian 12 or later: conda-forge's htcondor has no
# daemons, and Debian 12 has no package of it.
set -euo pipefail

folder=$(realpath -m "$1")
apt=$folder/apt root=$folder/root
[[ ! -e $folder/installed ]] || exit 0
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)

# A private apt state, so that the system's sources, lists and packages stay as they are.
mkdir -p "$apt"/{lists/partial,archives/partial,none} "$root" "$folder/bin"
: >"$apt/status"
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] ${mirror:?run apt-get update} trixie main" \
    >"$apt/sources.list"
cat >"$apt/apt.conf" <<END
Dir::Etc::sourcelist "$apt/sources.list";
Dir::Etc::sourceparts "$apt/none";
Dir::State "$apt";
Dir::State::status "$apt/status";
Dir::Cache "$apt";
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
END
apt-get -qq -c "$apt/apt.conf" update
apt-get -qq -c "$apt/apt.conf" install --download-only --no-install-recommends \
    condor slurmctld slurmd slurm-client munge patchelf \
    xrootd-server xrootd-client xrootd-scitokens-plugins xrootd-voms-plugins voms-clients \
    nordugrid-arc-arex nordugrid-arc-client nordugrid-arc-plugins-needed
for file in "$apt"/archives/*.deb; do dpkg-deb --extract "$file" "$root"; done
find "$root" -type f -perm /6000 -exec chmod ug-s {} +

# The programs need Debian 13's C library: point each one at the unpacked copy. Unlike LD_LIBRARY_PATH, this does not
# leak into jobs.
loader=$(realpath "$root"/usr/lib/*-linux-gnu/ld-linux*.so.?)
libraries=${loader%/*}:${loader%/*}/slurm-wlm:$root/usr/lib:$root/usr/lib/condor
patch_elf() { "$loader" --library-path "$libraries" "$root/usr/bin/patchelf" "$@"; }
programs=("$root"/usr/{bin,sbin}/condor_* "$root"/usr/bin/{xrootd,cmsd,xrdfs,sbatch,squeue,scancel,scontrol,sinfo,sacct}
    "$root"/usr/sbin/slurm*-wlm "$root"/usr/sbin/munged "$root"/usr/bin/voms-proxy-fake
    "$root"/usr/bin/{arc*,xrdcp} "$root"/usr/sbin/arched)
while IFS= read -r file; do
    patch_elf --print-rpath "$file" &>/dev/null || continue # a script or a static program
    patch_elf --force-rpath --set-rpath "$libraries" "$file"
    if patch_elf --print-interpreter "$file" &>/dev/null; then
        patch_elf --set-interpreter "$loader" "$file"
    fi
done < <(realpath "${programs[@]}" "$root"/usr/{bin/perl,sbin/arc_gahp} "$root"/usr/lib/arc/*
    find "$root"/usr/{lib,libexec} -type f \( -name 'condor_*' -o -name 'libcondor*' -o -name 'libclassad*' \
        -o -name 'libXrd*' -o -name 'libslurm*' -o -name 'libSciTokens*' -o -name 'libvoms*' \))
for file in "${programs[@]}"; do ln -sf "$file" "$folder/bin/$(basename "$file" -wlm)"; done

# ARC's scripts: the one that reports on jobs needs Debian 13's Perl, and the one that watches them pauses a minute.
modules=("${loader%/*}"/{perl-base,perl5/5.40,perl/5.40} "$root"/usr/share/{perl5,perl/5.40})
printf '#!/bin/sh\nexec %s %s "$@"\n' "$root/usr/bin/perl" "${modules[*]/#/-I}" >"$folder/perl"
chmod +x "$folder/perl"
sed -i "1s|/usr/bin/perl|$folder/perl|" "$root/usr/share/arc/CEinfo.pl"
sed -i 's/wakeupperiod=60/wakeupperiod=0/' "$root/usr/share/arc/scan-condor-job"
sed -i "s|'/usr|'$root/usr|" "$root/usr/lib/python3/dist-packages/arc/paths_dist.py"
rm -rf "$apt"
touch "$folder/installed"
