//! The supervisor as the command's shell: it passes signals on, lends the terminal, and stops when the command stops.

use super::{OWN_GROUP, Supervisor};
use crate::launch::messages::Order;
use crate::launch::sys::signals;
use crate::launch::terminal::Terminal;

impl Supervisor<'_> {
    pub(super) fn pass_on_signals(&mut self) {
        while let Some(received) = self.shared.signals.next() {
            match received.signal {
                _ if received.sender == std::process::id() => {}
                libc::SIGCHLD => {}
                libc::SIGCONT => self.resume(),
                libc::SIGTTIN | libc::SIGTTOU if received.from_kernel && self.is_lent => self.take_terminal_back(),
                signal => {
                    self.passed_on_stop |= matches!(signal, libc::SIGTSTP | libc::SIGTTIN | libc::SIGTTOU);
                    self.order(&Order::Signal(signal));
                }
            }
        }
    }

    /// Returns whether it did so.
    pub(super) fn lend_terminal(&mut self) -> bool {
        let lends = self.should_lend && self.shared.terminal.as_ref().is_some_and(Terminal::is_in_foreground);
        if lends {
            self.is_lent = true;
            self.order(&Order::TakeTerminal);
        }
        lends
    }

    /// Another member of the caller's job, such as a pager, was stopped for using the terminal.
    fn take_terminal_back(&mut self) {
        if let Some(terminal) = &self.shared.terminal {
            terminal.give_to(rustix::process::getpgrp());
            (self.is_lent, self.should_lend) = (false, false);
            let _ = signals::kill(OWN_GROUP, libc::SIGCONT);
        }
    }

    fn resume(&mut self) {
        self.lend_terminal();
        self.order(&Order::Signal(libc::SIGCONT));
    }

    pub(super) fn stopped(&mut self, signal: i32, from_keyboard: bool) {
        let was_asked = std::mem::take(&mut self.passed_on_stop);
        let Some(terminal) = &self.shared.terminal else {
            // With no shell to continue us, a command that stops itself must not hang its caller.
            let stays_stopped = signal == libc::SIGSTOP && !was_asked;
            if !(stays_stopped || (was_asked && signals::stop_by(signal))) {
                self.resume();
            }
            return;
        };
        let wants_terminal = matches!(signal, libc::SIGTTIN | libc::SIGTTOU) && !was_asked;
        self.should_lend |= wants_terminal;
        if wants_terminal && (self.is_lent || terminal.is_in_foreground()) {
            return self.resume();
        }
        if from_keyboard {
            let _ = signals::kill(OWN_GROUP, signal);
        }
        if signals::stop_by(signal) {
            self.is_lent = false;
            self.lend_terminal();
            return;
        }
        if wants_terminal {
            // It will never get the terminal. The kernel tells orphaned jobs the same.
            self.order(&Order::Signal(libc::SIGHUP));
        }
        self.resume();
    }
}
