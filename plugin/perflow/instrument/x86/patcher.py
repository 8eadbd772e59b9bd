"""Turns the sites of an x86-64 function into stubs and patches."""

from perflow.instrument.binary import ElfImage
from perflow.instrument.code import Code, Flow, Function
from perflow.instrument.stubs import EXIT, REL32, RESUME, Patch, Probe, Sites, Stubs
from perflow.instrument.x86.decode import ENDBR
from perflow.instrument.x86.patch_space import SHORT_DOOR, Ground, Room
from perflow.instrument.x86.relocate import CALL, JMP, NOP, Writer, has_rel32, is_plain_call, rel32


class X86Patcher:
    def __init__(self, binary: ElfImage, code: Code, stubs: Stubs) -> None:
        self._ground, self._stubs = Ground(binary, code), stubs

    def edit(self, function: Function) -> "X86Edit":
        return X86Edit(self._ground, function, self._stubs)


class X86Edit:
    def __init__(self, ground: Ground, function: Function, stubs: Stubs) -> None:
        self._room, self._transfers, self._stubs = Room(ground, function), function.transfers, stubs
        # Under Intel's CET, an indirect call must still find this.
        self._entry = function.start + len(ENDBR) * (self._room.content(function.start) == ENDBR)

    def claim_entry(self) -> bool:
        """A loop that starts at the entry must not pass the door, which would count as a call."""
        room = self._room
        return (
            self._entry in room.ends
            and room.claim(self._entry, with_door=True)
            and all(
                has_rel32(room.content(source)) or room.claim(source)
                for source in room.sources.get(self._entry, ())
            )
        )

    def claim(self, address: int) -> bool:
        """A call needs no room: it is aimed at its stub from where it is."""
        if address not in self._room.ends:
            return False
        transfer = self._transfers.get(address)
        if transfer and is_plain_call(self._room.content(address), transfer):
            return True
        return self._room.claim(address)

    def forget_claims(self) -> None:
        self._room.forget()

    def _aim(self, address: int, opcode: bytes, offset: int) -> None:
        distance = rel32(offset - (address + len(opcode) + 4))
        self._stubs.patches.append(Patch(address, opcode + distance, REL32))

    def _write_moved(self, writer: Writer, sites: Sites) -> dict[int, int]:
        """Returns where the door of each leads."""
        room, arrivals = self._room, {}
        for address in sorted(room.moved):
            arrivals[address] = len(writer.code)
            if address == self._entry:
                writer.probes(sites.entry, address)
            writer.labels[address] = len(writer.code)
            writer.probes(sites.before.get(address, []), address)
            transfer, end = self._transfers.get(address), room.ends[address]
            writer.instruction(
                address, room.content(address), transfer, sites.taken.get(address, [])
            )
            goes_on = not transfer or transfer.flow is Flow.BRANCH
            if goes_on and (end not in room.moved or end == self._entry):
                self._stubs.stand_for(end)
                writer.jump(end)
        return arrivals

    def _write_call(self, writer: Writer, address: int, sites: Sites) -> None:
        transfer = self._transfers[address]
        self._aim(address, (NOP + CALL)[address - transfer.end + 4 :], len(writer.code))
        # With a return address pushed, the stack is as a callee's exit would find it.
        before = [Probe(EXIT) if p.action == RESUME else p for p in sites.before.get(address, [])]
        writer.finish_call(address, transfer, before + sites.taken.get(address, []))

    def write(self, sites: Sites) -> None:
        room, writer = self._room, Writer(self._stubs)
        arrivals = self._write_moved(writer, sites)
        for address in sorted((sites.before.keys() | sites.taken.keys()) - room.moved):
            self._write_call(writer, address, sites)
        writer.finish()
        for address, island in room.doors.items():
            self._aim(address if island is None else island, JMP, arrivals[address])
            if island is not None:
                distance = (island - address - SHORT_DOOR).to_bytes(1, signed=True)
                self._stubs.patches.append(Patch(address, b"\xeb" + distance, None))
        for address in room.moved:
            for source in room.sources.get(address, ()):
                if source not in room.moved and has_rel32(content := room.content(source)):
                    self._aim(source, content[:-4], writer.labels[address])
