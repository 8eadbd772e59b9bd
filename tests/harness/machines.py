"""Virtual machines under QEMU's emulation, on a link of their own, driven through its agent."""

import base64
import json
import os
import random
import shlex
import socket
import subprocess
import time
from contextlib import suppress

import pytest

from harness.apps import need

KERNEL_ARGUMENTS = (
    "root=/dev/vda rw console=ttyS0 net.ifnames=0 mitigations=off nowatchdog no_timer_check "
    "systemd.default_device_timeout_sec=600"
)


def free_ports(count):
    sockets = [socket.socket(type=socket.SOCK_DGRAM) for _ in range(count)]
    for each in sockets:
        each.bind(("127.0.0.1", 0))
    ports = [each.getsockname()[1] for each in sockets]
    for each in sockets:
        each.close()
    return ports


class Machine:
    """`image` is make-image's folder, `kit` a disk to read, and `ports` the link's two ends."""

    def __init__(self, name, number, cpu, folder, image, kit, ports):
        self.name, self.number, self._image, self._kit, self._ports = (
            name,
            number,
            image,
            kit,
            ports,
        )
        self._disk, self._agent, self.console = (
            folder / f"{name}.{kind}" for kind in ("qcow2", "sock", "log")
        )
        self._cpu, self._process = cpu, None

    def power_on(self):
        if not self._disk.exists():
            backing = "-b", self._image / "disk.raw", "-F", "raw"
            subprocess.run(
                [need("qemu-img"), "create", "-qf", "qcow2", *backing, self._disk], check=True
            )
        own, other = (f"127.0.0.1:{port}" for port in self._ports)
        options = [
            ("-accel", "tcg,thread=multi"),
            ("-cpu", self._cpu),
            ("-smp", "2"),
            ("-m", "2048"),
            ("-display", "none"),
            ("-serial", f"file:{self.console}"),
            ("-kernel", self._image / "vmlinuz"),
            ("-initrd", self._image / "initrd.img"),
            ("-append", f"{KERNEL_ARGUMENTS} systemd.hostname={self.name}"),
            ("-drive", f"file={self._disk},if=virtio"),
            ("-drive", f"file={self._kit},if=virtio,format=raw,readonly=on"),
            ("-netdev", f"socket,id=link,udp={other},localaddr={own}"),
            ("-device", f"virtio-net-pci,netdev=link,romfile=,mac=52:54:00:00:00:{self.number:02}"),
            ("-chardev", f"socket,id=agent,path={self._agent},server=on,wait=off"),
            ("-device", "virtio-serial"),
            ("-device", "virtserialport,chardev=agent,name=org.qemu.guest_agent.0"),
        ]
        command = [need("qemu-system-x86_64"), "-nodefaults", *(w for o in options for w in o)]
        self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL)

    def power_off(self):
        """As when the plug is pulled: what it has not written to its disk is lost."""
        if self._process:
            self._process.kill()
            self._process.wait()

    def _ask(self, command, timeout=120, **arguments):
        with socket.socket(socket.AF_UNIX) as link:
            link.settimeout(timeout)
            link.connect(os.fspath(self._agent))
            request = {"execute": command, "arguments": arguments, "id": random.getrandbits(48)}
            link.sendall(json.dumps(request).encode() + b"\n")
            for line in link.makefile("rb"):  # answers to requests that timed out may come first
                if (answer := json.loads(line)).get("id") == request["id"]:
                    return answer["return"]
        raise ConnectionError(f"{self.name} is off")

    def await_boot(self):
        for _ in range(120):
            with suppress(OSError):
                return self._ask("guest-ping", timeout=5)
            time.sleep(1)
        return pytest.fail(f"{self.name} did not boot: see {self.console}")

    def run(self, script, user=None, code=0, timeout=600):
        """A shell script, which stops at its first failure. Returns both of its outputs."""
        command = ["bash", "-ec", f"exec 2>&1 </dev/null; cd /\n{script}"]
        if user:
            command = [
                "setpriv",
                "--reset-env",
                "--init-groups",
                f"--reuid={user}",
                f"--regid={user}",
                *command,
            ]
        started = self._ask(
            "guest-exec",
            path="/usr/bin/env",
            arg=["HOME=/root", *command],
            **{"capture-output": True},
        )
        deadline = time.monotonic() + timeout
        while not (status := self._ask("guest-exec-status", pid=started["pid"]))["exited"]:
            if time.monotonic() > deadline:
                pytest.fail(f"on {self.name}, this did not end in {timeout} s: {script}")
            time.sleep(0.5)
        output = base64.b64decode(status.get("out-data", "")).decode(errors="replace")
        if code not in (None, status.get("exitcode")) or "Traceback" in output:
            pytest.fail(
                f"on {self.name}, {script}\nexited with {status.get('exitcode')}:\n{output}"
            )
        return output

    def write(self, path, text):
        self.run(f"printf %s {shlex.quote(text)} >{path}")
