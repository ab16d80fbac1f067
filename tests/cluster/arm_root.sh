#!/usr/bin/env bash
# Builds an aarch64 Python in the folder $1, from Debian's packages and PyPI's wheels, and $1/python, which runs it under
# qemu-user. It needs no root, and changes nothing outside the folder. $2 is the Python whose version to match.
set -euo pipefail
folder=$(realpath -m "$1") python=$2
project=$(realpath "$(dirname "$0")/../..")
version=$("$python" -c 'import sysconfig; print(sysconfig.get_python_version())')
qemu=$(command -v qemu-aarch64-static qemu-aarch64 | head -1) || true
[ -n "$qemu" ] || { echo "qemu-aarch64 is needed: Debian's qemu-user-static has it." >&2; exit 1; }

rm -rf "$folder"/{apt,root,site,python}
mkdir -p "$folder"/apt/{lists,archives}/partial "$folder/root"
touch "$folder/apt/status"
apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures::=arm64 -o APT::Sandbox::User="$(id -un)"
    -o Dir::State="$folder/apt" -o Dir::State::status="$folder/apt/status" -o Dir::Cache="$folder/apt")
"${apt[@]}" update
"${apt[@]}" install -y --download-only --no-install-recommends "python$version" libstdc++6 >/dev/null
for package in "$folder"/apt/archives/*.deb; do dpkg -x "$package" "$folder/root"; done
rm -rf "$folder/apt"

"$python" -c 'import sys, tomllib; print(*tomllib.load(sys.stdin.buffer)["project"]["dependencies"], sep="\n")' \
    <"$project/pyproject.toml" >"$folder/requirements.txt"
"$python" -m pip install -q --target "$folder/site" --only-binary :all: \
    --platform=manylinux{2014,_2_{17,24,26,27,28,34}}_aarch64 \
    -c "$project/constraints.txt" -r "$folder/requirements.txt" pytest hypothesis

# The Cortex-A72 of a Raspberry Pi 4 has no more than the 64-bit boards have in common.
cat >"$folder/python" <<END
#!/bin/sh
export PYTHONPATH="$folder/site:$project:$project/kernels" PYTHONHOME="$folder/root/usr" PYTHONNOUSERSITE=1
exec "$qemu" -cpu cortex-a72 -L "$folder/root" "$folder/root/usr/bin/python$version" "\$@"
END
chmod +x "$folder/python"
