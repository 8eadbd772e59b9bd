"""The man pages: perflow(1) from the commands' help, and perflow.conf(5) from its comments."""

import inspect
import re
from collections.abc import Iterator

import click

from perflow.resources import packaged
from perflow.version import VERSION


def _text(text: str) -> str:
    """As roff, in which `code` is bold."""
    text = text.replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq")
    text = re.sub(r"`([^`]*)`", r"\\fB\1\\fR", text)
    text = re.sub(r"[^\x00-\x7f]", lambda match: f"\\[u{ord(match[0]):04X}]", text)
    return re.sub(r"(?m)^\.", r"\\&.", text)


def _start(name: str, section: int, summary: str) -> list[str]:
    title = f'.TH {name.upper()} {section} "" "PerFlow {VERSION}"'
    return [title, ".nh", ".ad l", ".SH NAME", rf"{name} \- {summary}"]


def _description(command: click.Command) -> Iterator[str]:
    """A paragraph that starts with a backspace is one whose lines click leaves as they are."""
    for paragraph in inspect.cleandoc(command.help or "").split("\n\n"):
        if paragraph.startswith("\b"):
            yield from (".PP", ".nf", _text(paragraph[2:]), ".fi")
        else:
            yield from (".PP", _text(paragraph))


def _options(context: click.Context) -> Iterator[str]:
    for parameter in context.command.params:
        if record := parameter.get_help_record(context):
            yield from (".TP", rf"\fB{_text(record[0])}\fR", _text(record[1]))


def _commands(context: click.Context) -> Iterator[str]:
    group = context.command
    if not isinstance(group, click.Group):
        return
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if command and not command.hidden:
            inner = click.Context(command, context, name)
            usage = " ".join([inner.command_path, *command.collect_usage_pieces(inner)])
            yield f".SS {_text(usage)}"
            yield from (*_description(command), *_options(inner), *_commands(inner))


def _command_page(command: click.Command) -> list[str]:
    context = click.Context(command, info_name="perflow")
    return [
        *_start("perflow", 1, "profile jobs, and ask why they are slow"),
        *(".SH SYNOPSIS", ".B perflow", " ".join(command.collect_usage_pieces(context))),
        *(".SH DESCRIPTION", *_description(command), *_options(context)),
        *(".SH COMMANDS", *_commands(context)),
        *(".SH SEE ALSO", "perflow.conf(5), srun(1)"),
    ]


def _config_page() -> list[str]:
    """The file's paragraphs are headings, or prose and then the settings that it is about."""
    lines = [*_start("perflow.conf", 5, "a site's settings for PerFlow"), ".SH DESCRIPTION"]
    for paragraph in packaged("site-config/perflow.conf").read_text("utf-8").strip().split("\n\n"):
        if paragraph.startswith("## "):
            lines.append(f".SH {_text(paragraph[3:].replace('`', '').upper())}")
            continue
        content = [line[2:].strip() for line in paragraph.splitlines()]
        settings = [line for line in content if re.match(r"\w+ =", line)]
        for place, setting in enumerate(settings):
            lines += [".TQ" if place else ".TP", rf"\fB{_text(setting)}\fR"]
        lines += [_text(line) or ".PP" for line in content if line not in settings]
    return [*lines, ".SH SEE ALSO", "perflow(1), spank(8)"]


def man_pages(command: click.Command) -> dict[str, str]:
    """By their file names."""
    pages = {"perflow.1": _command_page(command), "perflow.conf.5": _config_page()}
    return {name: "".join(f"{line}\n" for line in lines if line) for name, lines in pages.items()}
