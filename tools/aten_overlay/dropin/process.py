"""Runs a program so that, seen from outside, this process is the program."""

import os
import resource
import signal
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import NoReturn

from ..errors import OverlayError

# Python ignores these signals, and the program would inherit that.
IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)
CATCHABLE = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}
PAUSES = (signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU)


def become(command: Sequence[str], env: Mapping[str, str] = os.environ) -> NoReturn:
    for number in IGNORED_BY_PYTHON:
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], list(command), env)
    except OSError as error:
        raise OverlayError(f"cannot run {command[0]}: {error.strerror}") from error


class _Witness:
    """An idle process beside the program, in which every signal stays pending.

    A terminal or a supervisor may signal the whole process group. The program then has the signal
    already, and must not be sent it again. No signal says how it was addressed, but the witness
    has it only in that case. The witness also ends the program if this process is killed.
    """

    def __init__(self, program: int, clean_up: Callable[[], None]) -> None:
        questions, self.questions = os.pipe()
        self.answers, answers = os.pipe()
        self.pid = os.fork()
        if self.pid == 0:
            try:
                os.close(self.questions)
                while question := os.read(questions, 1):
                    is_pending = question[0] in signal.sigpending()
                    # Ignoring a signal for a moment discards it.
                    signal.signal(question[0], signal.signal(question[0], signal.SIG_IGN))
                    os.write(answers, bytes([is_pending]))
            finally:
                with suppress(OSError):
                    os.kill(program, signal.SIGKILL)
                    clean_up()
                os._exit(0)
        os.close(answers)
        # Our copy of `questions` stays open, so that asking a dead witness raises no SIGPIPE.

    def has(self, number: int) -> bool:
        os.write(self.questions, bytes([number]))
        return os.read(self.answers, 1) == b"\1"

    def dismiss(self) -> None:
        os.kill(self.pid, signal.SIGKILL)
        os.waitpid(self.pid, 0)


def _relay(program: int, witness: _Witness) -> int:
    """Passes each signal on, and pauses with the program. Returns its status once it has ended."""
    arrivals, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, CATCHABLE)
    pause, is_paused = 0, False
    while True:
        changed, status = os.waitpid(program, os.WNOHANG | os.WUNTRACED | os.WCONTINUED)
        if changed:
            if os.WIFEXITED(status) or os.WIFSIGNALED(status):
                return os.waitstatus_to_exitcode(status)
            is_paused = os.WIFSTOPPED(status)
        # Whoever pauses the program alone will resume it alone, so we pause only if we were asked.
        if pause and is_paused:
            handler = signal.signal(pause, signal.SIG_DFL)
            signal.raise_signal(pause)
            signal.signal(pause, handler)
            pause = 0
        (number,) = os.read(arrivals, 1)
        if number in PAUSES:
            pause = number
        elif number == signal.SIGCONT:
            pause = 0
        if number != signal.SIGCHLD:
            with suppress(ProcessLookupError):
                if not (witness.has(number) and os.getpgid(program) == os.getpgrp()):
                    os.kill(program, number)


def stand_in_for(
    command: Sequence[str], env: Mapping[str, str], clean_up: Callable[[], None]
) -> int:
    """Runs the program to its end. Returns its exit status, or minus the signal that killed it.

    From then on this process disregards signals, and should soon call exit_as(). If this
    process is killed first, so is the program, and clean_up() is called.
    """
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, CATCHABLE)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # If it were ignored, no status would be kept.
    try:
        program = os.posix_spawnp(
            command[0], list(command), env, setsigmask=mask, setsigdef=IGNORED_BY_PYTHON
        )
    except OSError as error:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        raise OverlayError(f"cannot run {command[0]}: {error.strerror}") from error
    for number in CATCHABLE:
        signal.signal(number, lambda *_: None)
    witness = _Witness(program, clean_up)
    status = _relay(program, witness)
    witness.dismiss()
    for number in CATCHABLE:
        signal.signal(number, signal.SIG_IGN)
    return status


def exit_as(status: int) -> NoReturn:
    if status < 0:
        # A core dump of this process would replace the program's.
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if -status in CATCHABLE:
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    # The first process of a container survives its own signals, so it answers as a shell would.
    sys.exit(status if status >= 0 else 128 - status)
