"""A function's natural loops: those whose header is on every way to the jump back."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from perflow.instrument.code import Flow, Function, Transfer

Graph = Mapping[int, Sequence[int]]


@dataclass(frozen=True)
class Loop:
    header: int
    parent: int | None  # the header of the loop around it
    ranges: list[tuple[int, int]]
    counted_at: int  # an instruction that runs once in each iteration
    test: int  # the instruction that decides whether to go on, which has the loop's own line


def _postorder(graph: Graph, root: int) -> list[int]:
    order, seen, stack = [], {root}, [(root, iter(graph[root]))]
    while stack:
        following = next((node for node in stack[-1][1] if node not in seen), None)
        if following is None:
            order.append(stack.pop()[0])
        else:
            seen.add(following)
            stack.append((following, iter(graph[following])))
    return order


def _predecessors(graph: Graph, nodes: list[int]) -> dict[int, list[int]]:
    found: dict[int, list[int]] = {node: [] for node in nodes}
    for node in nodes:
        for following in graph[node]:
            found[following].append(node)
    return found


def natural_loops(graph: Graph, root: int) -> dict[int, tuple[set[int], list[int]]]:
    """For each header: its body, and the nodes that jump back to it."""
    order = _postorder(graph, root)
    rank = {node: place for place, node in enumerate(order)}
    predecessors = _predecessors(graph, order)
    dominator = {root: root}

    def shared(one: int, other: int) -> int:
        while one != other:
            one, other = (
                (dominator[one], other) if rank[one] < rank[other] else (one, dominator[other])
            )
        return one

    # Cooper, Harvey and Kennedy's iteration.
    changed = True
    while changed:
        changed = False
        for node in reversed(order[:-1]):
            nearest, *rest = (each for each in predecessors[node] if each in dominator)
            for each in rest:
                nearest = shared(nearest, each)
            changed |= dominator.get(node) != nearest
            dominator[node] = nearest

    loops = {}
    for header in order:
        latches = [
            node
            for node in predecessors[header]
            if rank[node] <= rank[header] and shared(node, header) == header
        ]
        body, waiting = {header}, list(latches)
        while waiting:
            if (node := waiting.pop()) not in body:
                body.add(node)
                waiting += predecessors[node]
        if latches:
            loops[header] = body, latches
    return loops


class _Blocks:
    """Each is named by its first instruction."""

    def __init__(self, function: Function, returns: Callable[[Transfer], bool]) -> None:
        ending = {
            address: transfer
            for address, transfer in function.transfers.items()
            if transfer.flow is not Flow.CALL or not returns(transfer)
        }
        leaders = {function.start, *function.labels, *function.sources}
        leaders |= {transfer.end for transfer in ending.values()}
        self.last: dict[int, int] = {}
        self.ends: dict[int, int] = {}
        for piece in function.pieces:
            block = piece.frame.start
            for start, end in piece.instructions():
                block = start if start in leaders else block
                self.last[block], self.ends[block] = start, end
        self.graph: dict[int, list[int]] = {}
        self.guessed, exits = set(), set(function.exits)
        for block, last in self.last.items():
            transfer, following = ending.get(last), []
            if not transfer or transfer.flow is Flow.BRANCH:
                following.append(self.ends[block])
            if transfer and transfer.jumps and transfer.target is not None:
                following.append(transfer.target)
            elif transfer and transfer.flow in (Flow.SWITCH, Flow.JUMP) and last not in exits:
                following += sorted(function.labels)
                self.guessed.add(block)
            self.graph[block] = [each for each in dict.fromkeys(following) if each in self.last]

    def ranges(self, body: set[int]) -> list[tuple[int, int]]:
        merged: list[tuple[int, int]] = []
        for block in sorted(body):
            start = merged.pop()[0] if merged and merged[-1][1] == block else block
            merged.append((start, self.ends[block]))
        return merged

    def can_leave(self, block: int, body: set[int]) -> bool:
        return not body.issuperset(self.graph[block])

    def test_of(self, header: int, body: set[int], latches: list[int]) -> tuple[int, int]:
        """Where to count, and its test. A test at the top runs once more than the body does."""
        if at_bottom := [latch for latch in latches if self.can_leave(latch, body)]:
            return header, self.last[max(at_bottom)]
        inner = [block for block in self.graph[header] if block in body]
        if not self.can_leave(header, body) or len(inner) != 1:
            return header, self.last[max(latches)]
        is_first = all(inner[0] not in self.graph[block] for block in body - {header})
        return inner[0] if is_first else header, self.last[header]


def has_jump_back(function: Function) -> bool:
    return any(
        transfer.jumps and piece.frame.start <= (transfer.target or 0) <= address
        for piece in function.pieces
        for address, transfer in piece.transfers.items()
    )


def find_loops(function: Function, returns: Callable[[Transfer], bool]) -> Iterator[Loop]:
    """Each after the one around it. `returns` says whether a call does."""
    if len(function.pieces) == 1 and not has_jump_back(function):
        return
    blocks = _Blocks(function, returns)
    innermost: dict[int, int] = {}
    found = natural_loops(blocks.graph, function.start)
    for header, (body, latches) in sorted(found.items(), key=lambda item: -len(item[1][0])):
        # An indirect jump is taken to reach every label, which may close a loop that is none.
        if not blocks.guessed.issuperset(latches):
            counted_at, test = blocks.test_of(header, body, latches)
            yield Loop(header, innermost.get(header), blocks.ranges(body), counted_at, test)
            innermost |= dict.fromkeys(body, header)
