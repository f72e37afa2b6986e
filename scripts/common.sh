# shellcheck shell=bash
# Sourced by the scripts here. It changes to the root of the checkout.

script=$(realpath "$0")
cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}

say() { printf '==> %s\n' "$*"; }

fail() {
  printf '%s: %s\n' "${0##*/}" "$*" >&2
  exit 1
}

# Prints the comment at the top of the running script.
usage() { sed -n '2,/^[^#]/s/^# \?//p' "$script"; }

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# Debian starts a package's service as it is installed, and redis-server's would take the proxy's
# port. Only the programs are wanted.
disable_services() {
  local service
  command -v systemctl >/dev/null || return 0
  for service in "${@/#etcd-server/etcd}"; do
    [[ -e /lib/systemd/system/$service.service || -e /etc/init.d/$service ]] || continue
    as_root systemctl --quiet disable "$service" || true
    if [[ -d /run/systemd/system ]]; then as_root systemctl stop "$service"; fi
  done
}

# install_packages JOB...: whatever scripts/packages lists for these jobs and this host lacks.
install_packages() {
  local job package status missing=() available=()
  if ! command -v apt-get >/dev/null; then
    say "There is no apt-get here; scripts/packages lists what must be installed"
    return
  fi
  while read -r job package; do
    [[ -n $package && " $* " == *" $job "* ]] || continue
    status=$(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) || true
    [[ $status == installed* ]] || missing+=("$package")
  done <scripts/packages
  ((${#missing[@]} > 0)) || return 0

  if ((EUID != 0)) && ! command -v sudo >/dev/null; then
    fail "as root, run: apt-get install ${missing[*]}"
  fi
  say "Installing ${missing[*]}"
  as_root apt-get -qq update || say "Going on with the package lists as they are"
  # Older releases have some of them inside other packages.
  for package in "${missing[@]}"; do
    if [[ $(apt-cache show "$package" 2>/dev/null) ]]; then
      available+=("$package")
    else
      say "This release has no $package"
    fi
  done
  as_root env DEBIAN_FRONTEND=noninteractive SYSTEMD_OFFLINE=1 \
    apt-get -qq -o DPkg::Lock::Timeout=120 install --no-install-recommends "${available[@]}"
  disable_services "${available[@]}"
}

# quietly COMMAND...: shows the output only if the command fails.
quietly() {
  local output
  output=$("$@" 2>&1) || {
    printf '%s\n' "$output" >&2
    return 1
  }
}

# build PRESET [CMAKE_OPTION...]
build() {
  say "Building the $1 preset"
  quietly cmake --preset "$@"
  with_huge_pages cmake --build --preset "$1" --parallel "$jobs"
}

# Compilers chase pointers through large heaps, and run faster when those are on huge pages.
with_huge_pages() {
  GLIBC_TUNABLES=glibc.malloc.hugetlb=1 "$@"
}
