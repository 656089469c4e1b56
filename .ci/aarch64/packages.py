"""Fetches what the emulated system is made of, from Debian and conda-forge. Each step is done once."""

import lzma
import re
import shlex
import subprocess
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
WORK = ROOT / "target" / "aarch64"
RUST = WORK / "rust"
# Debian's packages for arm64, unpacked.
GUEST_FILES = WORK / "packages"
TRIPLE = "aarch64-unknown-linux-gnu"
CROSS = "aarch64-linux-gnu"
# conda-forge has no later std for that target.
RUST_VERSION = "1.94.0"
FOR_THE_HOST = f"qemu-system-arm qemu-user gcc-{CROSS} g++-{CROSS} cpio cmake ninja-build"
FOR_THE_GUEST = "busybox-static libgtest-dev"
KERNELS = {4: r"^linux-image-6\.12\.[0-9]+\+deb12-arm64$", 16: r"^linux-image-6\.12\.[0-9]+\+deb12-arm64-16k$"}
# For shared folders.
MODULES = ["virtio_pci", "9pnet_virtio", "9p"]
# What a kernel needs besides `tinyconfig`.
KERNEL_OPTIONS = """ARM64_64K_PAGES ARM64_VA_BITS_48 SMP PRINTK TTY SERIAL_AMBA_PL011 SERIAL_AMBA_PL011_CONSOLE BLK_DEV_INITRD BINFMT_ELF
    BINFMT_SCRIPT MULTIUSER PROC_FS PROC_SYSCTL PROC_PAGE_MONITOR PROC_CHILDREN SYSFS DEVTMPFS SHMEM TMPFS MEMFD_CREATE FUTEX EPOLL EVENTFD
    TIMERFD SIGNALFD POSIX_TIMERS HIGH_RES_TIMERS FILE_LOCKING ADVISE_SYSCALLS MEMBARRIER RSEQ SECCOMP CROSS_MEMORY_ATTACH NET UNIX INET
    PCI PCI_HOST_GENERIC VIRTIO_MENU VIRTIO_PCI NET_9P NET_9P_VIRTIO NETWORK_FILESYSTEMS 9P_FS RTC_CLASS RTC_DRV_PL031 RTC_HCTOSYS"""


def run(command: str, folder: Path = WORK) -> str:
    return subprocess.run(command, shell=True, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def write_program(path: Path, text: str) -> None:
    """One that has not changed keeps its time, so that nothing is built again."""
    if not path.exists() or path.read_text() != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)


def install_on_the_host(packages: str) -> None:
    run(f"dpkg -s {packages} >/dev/null 2>&1 || {{ apt-get update -qq && apt-get install -y -qq --no-install-recommends {packages}; }}")


def apt_for_arm64(program: str, arguments: str) -> str:
    """It keeps lists of its own, so that the host's dpkg needs no second architecture."""
    state = WORK / "apt"
    settings = {"APT::Architecture": "arm64", "APT::Architectures": "arm64", "APT::Sandbox::User": "root", "Dir::Cache": state}
    settings |= {"Dir::State::Lists": state / "lists", "Dir::State::status": "/dev/null"}
    options = shlex.join(f"-o{name}={value}" for name, value in settings.items())
    if not (state / "updated").exists():
        (state / "lists/partial").mkdir(parents=True, exist_ok=True)
        run(f"apt-get {options} -qq update && touch updated", state)
    return run(f"{program} {options} {arguments}", state)


def unpack(package: str, folder: Path, only: str = "") -> None:
    apt_for_arm64("apt-get", f"-qq download {package}")
    folder.mkdir(exist_ok=True)
    archive = shlex.quote(str(next((WORK / "apt").glob(f"{package}_*.deb"))))
    run(f"dpkg-deb --fsys-tarfile {archive} | tar --extract --wildcards {only} && rm {archive}", folder)


def install() -> None:
    WORK.mkdir(parents=True, exist_ok=True)
    install_on_the_host(FOR_THE_HOST)
    if not (RUST / "lib/rustlib" / TRIPLE).exists():
        run(f"micromamba create --yes --quiet --prefix ./rust --channel conda-forge rust={RUST_VERSION} rust-std-{TRIPLE}={RUST_VERSION}")
    if not (GUEST_FILES / "unpacked").exists():
        for package in FOR_THE_GUEST.split():
            unpack(package, GUEST_FILES)
        (GUEST_FILES / "unpacked").touch()


def native_rustc() -> Path:
    """The root of a tree with Debian's rustc for arm64, and the libraries that it loads."""
    folder = WORK / "native-rustc"
    if not (folder / "ready").exists():
        needed = re.findall(r"(?m)^Inst (\S+)", apt_for_arm64("apt-get", "--simulate --no-install-recommends install rustc-web"))
        for package in needed:
            if re.match(r"rustc|libstd-rust|libllvm|zlib|lib(z|xml2|edit|ffi|tinfo|icu|lzma|bsd|md)", package):
                unpack(package, folder)
        (folder / "ready").touch()
    return folder


def with_dependencies(names: list[str], folder: Path) -> list[Path]:
    """Those that the kernel has as modules, uncompressed, in an order in which they can be loaded."""
    found: list[Path] = []
    for packed in (file for name in names for file in folder.rglob(f"{name}.ko.xz")):
        module = packed.with_suffix("")
        module.write_bytes(lzma.decompress(packed.read_bytes()))
        needed = b"".join(re.findall(rb"\0depends=([^\0]*)", module.read_bytes())).decode().split(",")
        found += [*with_dependencies(needed, folder), module]
    return list(dict.fromkeys(found))


def build_kernel(folder: Path) -> None:
    install_on_the_host("flex bison bc")
    unpack("linux-source-6.1", folder)
    source, make = folder / "linux-source-6.1", f"make --silent -j$(nproc) ARCH=arm64 CROSS_COMPILE={CROSS}-"
    run("tar --extract --file usr/src/linux-source-6.1.tar.xz", folder)
    enable = " ".join(f"--enable {option}" for option in KERNEL_OPTIONS.split())
    run(f"{make} tinyconfig && scripts/config --disable ARM64_4K_PAGES {enable} && {make} olddefconfig Image", source)
    run("mkdir -p boot && cp linux-source-6.1/arch/arm64/boot/Image boot/vmlinuz-64k && rm -r linux-source-6.1 usr", folder)


def kernel(page_kib: int) -> tuple[Path, list[Path]]:
    """Its image, and the modules to load."""
    folder = WORK / f"kernel-{page_kib}k"
    if not (folder / "ready").exists():
        if page_kib in KERNELS:
            names = [line.split()[0] for line in apt_for_arm64("apt-cache", f"search --names-only '{KERNELS[page_kib]}'").splitlines()]
            newest = max(names, key=lambda name: list(map(int, re.findall(r"\d+", name))))
            unpack(newest, folder, "'*/vmlinuz-*' '*9p*' '*virtio*' '*/netfs/*'")
        else:
            build_kernel(folder)
        (folder / "ready").touch()
    return next(folder.rglob("vmlinuz-*")), with_dependencies(MODULES, folder)
