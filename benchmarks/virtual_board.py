"""A whole ARM machine under qemu-system, which boots Debian's own kernel and systemd. Needs root."""

import gzip
import re
import shutil
import subprocess
from dataclasses import dataclass

import docker

from builder import files
from builder.pipeline.build_services import BuildServices

SYSTEM = ("apt", "kmod", "libstdc++6", "mount", "systemd-sysv", "zlib1g")
DRIVERS = ("virtio_mmio", "virtio_blk", "virtio_net", "crc32c", "ext4")
# Debian's own initramfs would take minutes to make under emulation.
INIT = """#!/busybox sh
for module in /modules/*; do /busybox insmod $module; done
/busybox mount -t devtmpfs dev /dev
until [ -b /dev/vda ]; do /busybox sleep 1; done
/busybox mount -t ext4 /dev/vda /root && exec /busybox switch_root /root /sbin/init
"""
UNIT = """[Unit]
After=multi-user.target
SuccessAction=poweroff-force
FailureAction=poweroff-force
[Service]
Type=oneshot
Environment=HOME=/root
ExecStart=sh -c 'sh -e /job/run 2>&1; echo "the job ended with $$?"; sync'
StandardOutput=tty
TTYPath=/dev/ttyAMA0
"""


@dataclass(frozen=True)
class Board:
    title: str
    target: str  # of its system
    kernel: str  # a Debian package
    kernel_target: str
    cpu: str
    memory: str = "1G"
    cores: int = 1

    def run(self, builder, folder, script, packages=(), network=False, seconds=3600):
        """Boot with `folder / "root"` copied over a plain system. Returns what the script prints."""
        root, boot = files.make_dirs(folder / "root"), files.make_dirs(folder / "boot")
        _export(builder.image(self.target, *SYSTEM, *packages), root)
        kernel = self._add_kernel(builder, root, boot)
        files.write(root / "job/run", script)
        files.write(root / "etc/systemd/system/job.service", UNIT)
        disk = folder / "disk"
        subprocess.run(["mke2fs", "-qF", "-t", "ext4", "-d", root, disk, "12G"], check=True)
        words = "console=ttyAMA0 quiet rw systemd.wants=job.service systemd.firstboot=off"
        words += " systemd.mask=serial-getty@ttyAMA0.service systemd.show_status=no panic=-1"
        command = [
            "qemu-system-aarch64" if self.kernel_target.endswith("arm64") else "qemu-system-arm",
            *("-M", "virt", "-cpu", self.cpu, "-m", self.memory, "-smp", str(self.cores)),
            *("-display", "none", "-serial", f"file:{folder}/console", "-no-reboot"),
            *("-kernel", kernel, "-initrd", boot / "initrd", "-append", words),
            *("-drive", f"if=none,id=disk,format=raw,cache=unsafe,file={disk}"),
            *("-device", "virtio-blk-device,drive=disk", "-nic", "none"),
            *(("-netdev", "user,id=n", "-device", "virtio-net-device,netdev=n") if network else ()),
        ]
        subprocess.run(command, check=True, timeout=seconds)
        said = (folder / "console").read_text(errors="replace")
        assert "the job ended with 0" in said, said[-6000:]
        return said

    def _add_kernel(self, builder, root, boot):
        """Put the kernel's modules in the system and an initramfs in `boot`. Returns its image."""
        with BuildServices(builder.settings) as services:
            archive = services.debian.archive(services.targets.get(self.kernel_target))
            debs = archive.resolve([self.kernel, "busybox-static"])
            for deb in debs:
                if re.match(r"linux-(image|modules|binary)-\d|busybox-static", deb.name):
                    subprocess.run(["dpkg-deb", "-x", archive.download(deb), boot], check=True)
        (modules,) = boot.glob("usr/lib/modules/*")
        subprocess.run(["depmod", "-b", boot / "usr", modules.name], check=True)
        query = ["modprobe", "-d", boot / "usr", "-S", modules.name, "--show-depends", "-qa"]
        listed = subprocess.run([*query, *DRIVERS], capture_output=True, text=True).stdout
        early = files.make_dirs(boot / "early")
        for name in ("dev", "modules", "root"):
            files.make_dirs(early / name)
        for number, path in enumerate(dict.fromkeys(re.findall(r"^insmod (\S+)", listed, re.M))):
            files.write(
                early / f"modules/{number:02}.ko", subprocess.check_output(["xzcat", "-f", path])
            )
        shutil.copy(boot / "usr/bin/busybox", early)
        files.write(early / "init", INIT)
        (early / "init").chmod(0o755)
        packed = subprocess.check_output("find . | cpio --quiet -oH newc", shell=True, cwd=early)
        files.write(boot / "initrd", gzip.compress(packed, 1))
        shutil.copytree(modules, root / "usr/lib/modules" / modules.name, dirs_exist_ok=True)
        return next(boot.glob("boot/vmlinuz-*"))


def _export(image, root):
    container = docker.from_env(timeout=600).containers.create(image, ["true"])
    try:
        command = ["tar", "-x", "--numeric-owner", "--skip-old-files", "--exclude=.dockerenv"]
        subprocess.run(command, input=b"".join(container.export()), cwd=root, check=True)
    finally:
        container.remove()
