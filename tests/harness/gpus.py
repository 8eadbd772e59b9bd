"""Four fake NVIDIA cards, with a driver and a CUDA runtime; and a sysfs that has AMD's."""

import struct
from importlib.metadata import files

from harness.apps import SOURCES, compile_app

APPS = "../gpus/apps"
GIB = 1 << 30
_DEVICES, _DEVICE_BYTES, _POLLS_AT = 6, 160, 16  # as in cards.h


class Cards:
    """`folder` is for LD_LIBRARY_PATH."""

    def __init__(self, folder, *flags):
        self.folder = folder
        (header,) = (file.locate() for file in files("nvidia-nvml-dev") if file.name == "nvml.h")
        shared = "-shared", "-fPIC", "-Wall", "-Werror"
        nvml = folder / "libnvidia-ml.so.1"
        compile_app(f"{APPS}/nvml.c", nvml, *shared, "-isystem", header.parent, *flags)
        self.runtime = compile_app(f"{APPS}/cudart.c", folder / "libcudart.so.12", *shared)
        self.train = compile_app(f"{APPS}/train.c", folder / "train", f"-I{SOURCES}", self.runtime)
        self.reset()

    def reset(self, *settings):
        (self.folder / "state").write_bytes(bytes(_DEVICES * _DEVICE_BYTES))
        (self.folder / "settings").write_text("\n".join(["", *settings, ""]))

    def polls(self):
        """How often each device was asked for a figure."""
        state = (self.folder / "state").read_bytes()
        places = range(_POLLS_AT, len(state), _DEVICE_BYTES)
        return [struct.unpack_from("Q", state, place)[0] for place in places]


def make_amd_sysfs(folder, busy_percents):
    """For /sys/class. Card 0 is a server's own display, and each of the rest holds 16 GiB."""
    texts = {"drm/card0/device/vendor": "0x1a03", "kfd/kfd/topology/nodes/0/gpu_id": 0}
    for card, busy in enumerate(busy_percents, 1):
        device, node = f"drm/card{card}/device", f"kfd/kfd/topology/nodes/{card}"
        power = "power1_average" if card % 2 else "power1_input"
        texts |= {
            f"{device}/vendor": "0x1002",
            f"{device}/unique_id": f"abc{card}",
            f"{device}/product_name": "Instinct Fake",
            f"{device}/gpu_busy_percent": busy,
            f"{device}/mem_info_vram_total": 64 * GIB,
            f"{device}/mem_info_vram_used": 16 * GIB,
            f"{device}/hwmon/hwmon{card + 3}/{power}": 300_000_000,
            f"{device}/drm/renderD{127 + card}/dev": f"226:{127 + card}",
            f"{node}/gpu_id": 1000 + card,
            f"{node}/properties": f"simd_count 416\ndrm_render_minor {127 + card}",
        }
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{text}\n")
    (folder / "kfd/kfd/proc").mkdir()
