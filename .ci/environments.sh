# The other Pythons that .ci/run tests on. Each is made once; delete its folder to have it made again.

ENVIRONMENTS=$PWD/.ci/environments
TEST_TOOLS=(pytest pytest-xdist hypothesis)

debian_packages() {
    if [ "$(dpkg-query -W -f '${db:Status-Status}\n' "$@" 2>&1 | sort -u)" != installed ]; then
        local as_root=()
        [ "$(id -u)" = 0 ] || as_root=(sudo)
        "${as_root[@]}" apt-get update -qq
        "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends "$@"
    fi
}

# conda_python FOLDER PLATFORM PACKAGE...
conda_python() {
    rm -rf "$1"
    micromamba create -qy -p "$1" -c conda-forge --platform "$2" --no-pyc "${@:3}"
}

# foreign_wheels SITE_PACKAGES PIP_ARGUMENT...: ptokit and the test tools, for a Python that pip is not running on.
foreign_wheels() {
    python3 -m pip install -q --target "$1" --only-binary=:all: --no-compile --no-warn-conflicts --upgrade "${@:2}" \
        . "${TEST_TOOLS[@]}"
    rm -r "$1/ptokit"
    realpath --relative-to "$1" src >"$1/ptokit.pth"
}

# Every lower bound in pyproject.toml, as an exact version.
make_oldest() {
    local home=$ENVIRONMENTS/oldest
    [ "$home/ready" -nt pyproject.toml ] && return
    python3 -m venv --clear "$home"
    grep -oP '"\K[\w-]+(\[[\w,]+\])?>=[\d.]+' pyproject.toml | sed -E 's/(\[.*\])?>=/==/' >"$home/bounds.txt"
    "$home/bin/pip" install -q -c "$home/bounds.txt" -e '.[test]'
    touch "$home/ready"
}

make_free_threaded() {
    local home=$ENVIRONMENTS/free-threaded
    [ "$home/ready" -nt pyproject.toml ] && return
    conda_python "$home" linux-64 python-freethreading=3.14 pip
    "$home/bin/python" -m pip install -q --only-binary=:all: -e . "${TEST_TOOLS[@]}"
    touch "$home/ready"
}

make_aarch64() {
    local home=$ENVIRONMENTS/aarch64
    debian_packages qemu-user-static libc6-arm64-cross
    [ "$home/ready" -nt pyproject.toml ] && return
    conda_python "$home" linux-aarch64 python=3.12 libstdcxx
    foreign_wheels "$home/lib/python3.12/site-packages" \
        --python-version 3.12 --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64

    # LLVM learns the processor from /proc/cpuinfo, and qemu would show it the host's. This is a Neoverse N1's.
    mkdir -p "$home/root/proc"
    ln -s /usr/aarch64-linux-gnu/lib "$home/root/lib"
    printf '%s\t: %s\n' processor 0 Features 'fp asimd aes pmull sha1 sha2 crc32 atomics fphp asimdhp asimddp' \
        'CPU implementer' 0x41 'CPU architecture' 8 'CPU variant' 0x3 'CPU part' 0xd0c >"$home/root/proc/cpuinfo"

    # With -0 this script is sys.executable, so the processes that tests start are emulated too.
    cat >"$home/bin/emulated-python" <<SCRIPT
#!/bin/sh
unset OPENBLAS_CORETYPE
exec qemu-aarch64-static -L "$home/root" -cpu neoverse-n1 -0 "\$0" "$home/bin/python3.12" "\$@"
SCRIPT
    chmod +x "$home/bin/emulated-python"
    touch "$home/ready"
}

make_windows() {
    local home=$ENVIRONMENTS/windows
    debian_packages wine wine64
    [ "$home/ready" -nt pyproject.toml ] && return
    conda_python "$home" win-64 python=3.12
    # pip judges markers by the system that it runs on, so it would leave colorama out.
    # Later builds of pydantic, which typer imports, call a DLL that wine 8 lacks.
    foreign_wheels "$home/Lib/site-packages" --python-version 3.12 --platform win_amd64 colorama pydantic==2.5.3
    rm "$home/DLLs/_wmi.pyd" # Wine 8 crashes in it, and Python does without.
    touch "$home/ready"
}

# Python under wine starts only if all three standard streams are pipes.
windows_python() {
    local home=$ENVIRONMENTS/windows
    : | WINEPREFIX=$home/wine WINEDEBUG=-all WINEPATH="Z:$home;Z:$home/Library/bin" \
        WINEDLLOVERRIDES="winedbg.exe=d;ucrtbase=n,b;mscoree,mshtml=" wine "$home/python.exe" "$@" 2>&1 | cat
}
