# Sourced by the other scripts: goes to the top of the checkout and installs what they need.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# need PROGRAM PACKAGE: installs Debian's PACKAGE unless PROGRAM is there.
need() {
  command -v "$1" > /dev/null && return
  local as_root=()
  [ "$(id -u)" = 0 ] || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" apt-get install -y -qq "$2"
}

cache_folder() {
  PYTHONPATH=tools python -c 'from aten_overlay import resources; print(resources.cache_folder())'
}

lint() {
  ruff check
  ruff format --check
  mypy
  find overlay tools tests -regextype posix-extended -regex '.*\.(h|cpp|cu|cuh|mm|metal)|.*/metal_stdlib' -exec clang-format --dry-run --Werror {} +
}

# Each worker holds torch and may start compilers, so memory limits their number. Threads that spin
# would take another worker's core. The quick tests are collected last, and fill the gaps.
pytest_on_all_cores() {
  OMP_WAIT_POLICY=PASSIVE pytest --numprocesses auto --maxprocesses 8 \
    --dist loadgroup --no-loadscope-reorder "$@"
}

need git git
need c++ g++
need dpkg-source dpkg-dev
# The source is fetched from the mirror that apt's lists name, and a fresh machine has no lists.
if [ -z "$(apt-get indextargets 'Label: Debian')" ] && [ "$(id -u)" = 0 ]; then
  apt-get update -qq
fi

venv=${ATEN_OVERLAY_VENV:-$PWD/.venv}
[ -x "$venv/bin/pip" ] || python3 -m venv "$venv"
export PATH=$venv/bin:$PATH
pip install --quiet --requirement ci/requirements.txt
