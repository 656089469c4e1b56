#!/usr/bin/env python3
"""Sets up an emulated aarch64 Linux, and runs a shell command in it, from the root of this checkout. For example:

    .ci/aarch64/system.py 'cargo-racehorse doctor'

The system has no network. racehorse and the tests run in it, on Debian's kernel and glibc. The compilers that racehorse
starts run on the host, as cross compilers, on shared folders. It needs Debian 12 on x86-64, root, and micromamba.
"""

import argparse
import fcntl
import os
import re
import shlex
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

from packages import CROSS, GUEST_FILES, HERE, ROOT, RUST, TRIPLE, WORK, install, kernel, run, write_program

CARGO_HOME = Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo"))
READ_ONLY = [CARGO_HOME, Path("/usr")]
SHARED = [ROOT, WORK / "requests", *READ_ONLY]
BINUTILS = ["ar", "ranlib", "nm", "objdump", "objcopy", "strip"]
RUN_ON_THE_HOST = ["cargo", "rustc", "rustdoc", "cc", "c++", "cmake", "ctest", "ninja", "git", *BINUTILS]
# What a program needs to start, as the host's `ldd` has to see it too.
LIBRARIES = Path(f"/usr/{CROSS}/lib")
VARIABLES = {
    "PATH": f"{WORK}/bin:{WORK}/tools:{RUST}/bin:/usr/bin:/bin",
    "HOME": f"{WORK}/home",
    "TMPDIR": f"{WORK}/tmp",
    "CARGO_HOME": str(CARGO_HOME),
    "CARGO_BUILD_TARGET": TRIPLE,
    "CARGO_TARGET_DIR": f"{WORK}/subjects",
    "CMAKE_PREFIX_PATH": f"{GUEST_FILES}/usr:{GUEST_FILES}/usr/lib/{CROSS}/cmake",
    "CMAKE_TOOLCHAIN_FILE": f"{WORK}/toolchain.cmake",
}


def write_tools() -> None:
    for name, native in [("cc", "gcc"), ("c++", "g++")]:
        write_program(WORK / "tools" / name, (HERE / "compiler").read_text().replace("@NAME@", native))
    for name in BINUTILS:
        write_program(WORK / "tools" / name, f'#!/bin/sh\nexec {CROSS}-{name} "$@"\n')
    for name in ["cmake", "ctest", "ninja", "git"]:
        write_program(WORK / "tools" / name, f'#!/bin/sh\nexec {shutil.which(name)} "$@"\n')
    for name in ["cargo", "rustc", "rustdoc"]:
        write_program(WORK / "tools" / name, f'#!/bin/sh\nexec {shlex.quote(str(RUST))}/bin/{name} "$@"\n')
    loader = f"{LIBRARIES}/ld-linux-aarch64.so.1"
    write_program(WORK / "tools/ldd", f'#!/bin/sh\nexec qemu-aarch64 {loader} --library-path {LIBRARIES} --list "$1"\n')
    write_program(WORK / "guest/tools/ldd", f'#!/bin/sh\nexec {loader} --list "$1"\n')
    for name in RUN_ON_THE_HOST:
        write_program(WORK / "guest/tools" / name, (HERE / "on-host").read_text().replace("@WORK@", str(WORK)))
    (WORK / "toolchain.cmake").write_text("set(CMAKE_SYSTEM_NAME Linux)\nset(CMAKE_SYSTEM_PROCESSOR aarch64)\n")


def cross_build() -> None:
    variables = {"PATH": f"{RUST}/bin:{os.environ['PATH']}", "CARGO_TARGET_DIR": str(WORK / "build")}
    variables["CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER"] = f"{CROSS}-gcc"
    # Optimising it would take longer than it saves.
    flags = f"test --workspace --no-run --quiet --locked --target {TRIPLE} --config profile.dev.package.racehorse.opt-level=0"
    subprocess.run([RUST / "bin/cargo", *flags.split()], cwd=ROOT, env=os.environ | variables, check=True)


def build_racehorse() -> None:
    """cargo starts racehorse as its wrapper of rustc, so the host has its own build at the same path."""
    run("cargo test --locked --no-run --quiet", ROOT)
    cross_build()
    target = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"))
    for built, folder in [(target, "bin"), (WORK / "build" / TRIPLE, "guest/bin")]:
        (WORK / folder).mkdir(parents=True, exist_ok=True)
        run(f"cp --update --remove-destination {shlex.quote(str(built))}/debug/cargo-racehorse {folder}/", WORK)


def write_initrd(modules: list[Path]) -> Path:
    root = WORK / "initrd"
    shutil.rmtree(root, ignore_errors=True)
    for folder in ["bin", "lib", "modules", "proc", "sys", "dev", "tmp"]:
        (root / folder).mkdir(parents=True)
    shutil.copy(GUEST_FILES / "bin/busybox", root / "bin")
    for library in LIBRARIES.glob("*.so.?"):
        shutil.copy(library, root / "lib")
    for module in modules:
        shutil.copy(module, root / "modules")
    write_program(root / "init", (HERE / "init").read_text())
    settings = {"WORK": str(WORK), "SHARED": "\n".join(map(str, SHARED)), "MODULES": " ".join(module.name for module in modules)}
    (root / "settings").write_text("".join(f"{name}={shlex.quote(value)}\n" for name, value in settings.items()))
    run("find . | cpio --create --format newc --quiet >../initrd.cpio", root)
    return WORK / "initrd.cpio"


def answer(request: Path) -> None:
    """Runs a compiler for `on-host`. The host's own variables say how it reaches its registry."""

    def words_of(name: str) -> list[bytes]:
        # That is how racehorse names itself to cargo.
        return re.sub(rb"/proc/\d+/exe", lambda _: bytes(WORK / "bin/cargo-racehorse"), (request / name).read_bytes()).split(b"\0")[:-1]

    arguments, variables = words_of("arguments"), words_of("environment")
    environment = {name: value for name, value in os.environb.items() if not name.startswith((b"CARGO_", b"RUST"))}
    environment |= {name: value for name, _, value in (variable.partition(b"=") for variable in variables)}
    with (request / "output").open("wb") as output, (request / "errors").open("wb") as errors:
        folder = (request / "folder").read_text().removesuffix("\n")
        done = subprocess.run([b"env", *arguments], cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=errors)
    (request / "draft").write_text(f"{done.returncode % 256}\n")
    (request / "draft").rename(request / "status")


def emulate(command: str, page_kib: int, seconds: float) -> tuple[int, str]:
    """The command's exit code, and all that it printed. Two systems would share their files, so a second one waits."""
    with (WORK / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return boot_and_run(command, page_kib, seconds)


def boot_and_run(command: str, page_kib: int, seconds: float) -> tuple[int, str]:
    image, modules = kernel(page_kib)
    for folder in ["requests", "tmp"]:
        shutil.rmtree(WORK / folder, ignore_errors=True)
        (WORK / folder).mkdir()
    (WORK / "home").mkdir(exist_ok=True)
    (WORK / "status").unlink(missing_ok=True)
    exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in VARIABLES.items())
    (WORK / "command").write_text(f"{exports}cd {shlex.quote(str(ROOT))}\n{command}\n")
    qemu = f"qemu-system-aarch64 -M virt -cpu neoverse-n1 -smp 2 -m 4G -display none -no-reboot -nic none -serial file:{WORK}/console".split()
    qemu += ["-kernel", str(image), "-initrd", str(write_initrd(modules)), "-append", "console=ttyAMA0 quiet panic=-1 mitigations=off"]
    for index, folder in enumerate(SHARED):
        access = ",readonly=on" if folder in READ_ONLY else ""
        qemu += ["-virtfs", f"local,path={folder},mount_tag=shared{index},security_model=none,multidevs=remap{access}"]
    deadline = time.monotonic() + seconds
    taken: set[str] = set()
    with subprocess.Popen(qemu, stdin=subprocess.DEVNULL) as system:
        try:
            while system.poll() is None and time.monotonic() < deadline:
                for name in set(os.listdir(WORK / "requests")) - taken:
                    if (WORK / "requests" / name / "ready").exists():
                        taken.add(name)
                        threading.Thread(target=answer, args=[WORK / "requests" / name], daemon=True).start()
                time.sleep(0.02)
        finally:
            system.kill()
    if not (WORK / "status").exists():
        sys.exit(f"the emulated system crashed, or had not ended after {seconds:.0f} s; see {WORK}/console and {WORK}/output")
    return int((WORK / "status").read_text()), (WORK / "output").read_text(errors="replace")


def set_up() -> None:
    install()
    write_tools()
    build_racehorse()


def parser(description: str | None) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    options.add_argument("--pages", type=int, choices=[4, 16, 64], default=4, help="in KiB; 64 takes a kernel built from Debian's source")
    options.add_argument("--seconds", type=float, default=1800, help="the limit for a command")
    return options


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("command")
    given = options.parse_args()
    set_up()
    status, printed = emulate(given.command, given.pages, given.seconds)
    print(printed, end="")
    sys.exit(status)
