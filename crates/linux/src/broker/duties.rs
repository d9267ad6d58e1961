//! Which kinds of call the broker is asked about. That depends on the tier and on the host.

/// Why a call is trapped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Duty {
    /// To enforce the file rules, or to watch them.
    Files,
    /// To see a program look for a file that a mask hides. It gives up without opening it.
    Looks,
    /// To keep the host's sockets out of reach.
    Sockets,
    /// The same, where the broker must judge or make each new socket.
    NewSockets,
    /// The same, for calls that can give each datagram an address.
    Datagrams,
    /// To do what PID and IPC namespaces would.
    Processes,
    /// The same, where Landlock cannot keep signals inside.
    Signals,
}

/// What the broker does in one run. It always guards the sockets.
#[derive(Clone, Copy, Debug)]
pub struct Duties {
    /// There are no namespaces, so files, the network and processes are its to guard too.
    pub enforces: bool,
    pub watches: bool,
    /// Landlock keeps signals inside.
    pub has_signal_scope: bool,
    /// The host allows `pidfd_getfd`.
    pub takes_descriptors: bool,
}

impl Duties {
    pub fn has(self, duty: Duty) -> bool {
        match duty {
            Duty::Files => self.enforces || self.watches,
            Duty::Looks => self.watches && !self.enforces,
            Duty::Sockets => true,
            Duty::NewSockets => self.enforces || !self.takes_descriptors,
            Duty::Datagrams => self.takes_descriptors,
            Duty::Processes => self.enforces,
            Duty::Signals => self.enforces && !self.has_signal_scope,
        }
    }

    /// Whether an inner run needs this duty, and a broker in the namespace tier may lack it.
    pub fn can_be_forwarded(self, duty: Duty) -> bool {
        Self { enforces: true, ..self }.has(duty) && !Self { enforces: false, watches: false, ..self }.has(duty)
    }
}
