"""Memcheck's errors and leaks, from its XML."""

import logging
import re
from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element, ParseError, XMLPullParser

from perflow.formats.named_stacks import Frame, TextFile
from perflow.formats.valgrind.output import Output, is_valgrind_s
from perflow.model.allocation_sites import describe_site
from perflow.store.schema import Row
from perflow.symbols.names import module_name

logger = logging.getLogger(__name__)


def _whole(element: Element, path: str) -> int | None:
    text = (element.findtext(path) or "").strip()
    return int(text) if re.fullmatch(r"[0-9]{1,18}", text) else None


def _frame(element: Element) -> Frame:
    file = "/".join(filter(None, (element.findtext("dir"), element.findtext("file")))) or None
    names = element.findtext("fn") or "[unknown]", element.findtext("obj") or "[unknown]"
    return Frame(*names, file, (_whole(element, "line") or 0) % 2**31 or None)


def _error(element: Element) -> Row:
    frames = [_frame(each) for each in element.findall("stack[1]/frame")]
    located = [
        ((frame.function, module_name(frame.module)), frame.file, frame.line)
        for frame in reversed(frames)
        if not is_valgrind_s(frame)
    ]
    message = element.findtext("what") or element.findtext("xwhat/text") or ""
    row = describe_site(located) | {"kind": element.findtext("kind") or "?", "count": 1}
    if (leaked := _whole(element, "xwhat/leakedbytes")) is not None:
        behind = re.search(r"([0-9,]{1,23}) indirect", message)
        indirect = int(behind[1].replace(",", "") or 0) if behind else 0
        row |= {"leaked_bytes": leaked - indirect, "indirect_bytes": indirect}
        row |= {"leaked_blocks": _whole(element, "xwhat/leakedblocks")}
        message = re.sub(r".* are | in loss record .*", "", message)
    return row | {"message": message}


def _elements(text: TextFile, lines: Iterable[str]) -> Iterator[Element]:
    parser: XMLPullParser[Element] = XMLPullParser(["end"])
    try:
        for line in lines:
            if "<!DOCTYPE" in line:
                raise text.fault("has a DOCTYPE, which Valgrind never writes. Remove it")
            parser.feed(f"{line}\n" if line else "")
            for *_, element in parser.read_events():
                if isinstance(element, Element):
                    yield element
                    if element.tag == "valgrindoutput":
                        return
    except ParseError as error:
        raise text.fault(
            f"is no XML ({error}). Give each process a file: --xml-file=out.%p"
        ) from None
    logger.warning("%s stops short, so its leaks and counts may be missing.", text.name)


def read(text: TextFile, lines: Iterable[str]) -> Output:
    output, errors = Output(), {}
    for element in _elements(text, lines):
        if element.tag in ("protocoltool", "tool") and element.text != "memcheck":
            raise text.fault(f"says that {element.text} wrote it. Of XML, only Memcheck's is read")
        if element.tag == "argv":
            output.command = [each.text or "" for each in element]
        elif element.tag == "pid":
            output.pid = (_whole(element, ".") or 0) % 2**31
        elif element.tag == "error":
            errors[element.findtext("unique")] = _error(element)
            element.clear()
        elif element.tag == "pair" and element.findtext("unique") in errors:
            errors[element.findtext("unique")]["count"] = _whole(element, "count")
    output.rows["valgrind_error"] = list(errors.values())
    return output
