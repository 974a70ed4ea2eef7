#!/bin/sh
# Makes an environment that holds what a PYNQ image gives the driver: pynq, NumPy and Pillow.
set -eu

if [ $# -lt 2 ]; then
    echo "usage: $0 2.7|3.0|3.1|4.0 FOLDER [PYTHON]" >&2
    exit 2
fi
version=$1 folder=$2 python=${3:-python3}

# Before 4.0, pynq needs the old pycparser and pkg_resources without saying so. The 2.7 recipe has that
# image's own NumPy and Ubuntu 20.04's Pillow, and needs Python 3.8.
case $version in
    2.7) set -- pynq==2.7.0 numpy==1.20.3 pillow==7.0.0 'pycparser<3' ;;
    3.0) set -- pynq==3.0.1 'numpy<2' 'pycparser<3' ;;
    3.1) set -- pynq==3.1.2 'numpy<2' 'pycparser<3' ;;
    4.0) set -- pynq==4.0.0 ;;
    *) echo "No recipe for pynq $version; choose 2.7, 3.0, 3.1 or 4.0." >&2; exit 2 ;;
esac

"$python" -m venv "$folder"
"$folder/bin/python" -m pip install --quiet --disable-pip-version-check 'setuptools<80' pillow "$@"
