//! `execve`.

use hedgerow_policy::{Access, Attempt};
use rustix::io::{Errno, Result};

use super::{Files, Name};
use crate::broker::caller::{Answer, Caller, Reply};
use crate::broker::resolve::Given;

impl Files {
    /// Landlock decides, since only the caller can execute. The broker sees to it that an allowed program has a rule.
    pub fn execute(&mut self, caller: &Caller, name: Name, flags: i32) -> Answer {
        let _ = self.prepare_program(caller, name, flags);
        Ok(Reply::Continue)
    }

    fn prepare_program(&mut self, caller: &Caller, name: Name, flags: i32) -> Result<()> {
        if !self.run.duties.watches && self.granted.as_ref().is_none_or(|granted| granted.spares.is_empty()) {
            return Ok(());
        }
        let program = self.find(caller, name, flags, Attempt::Read)?;
        let path = program.path()?.filter(|path| !program.is_in_memory(path)).ok_or(Errno::NOENT)?;
        self.check_open(&path, Access::Read)?;
        let is_program = program.kind().is_file() && program.status.st_mode & 0o111 != 0;
        let lacks_rule = self.granted.as_ref().is_some_and(|granted| {
            !granted.has_file(&program.status, Access::Read) && granted.over(&path) < Access::Read
        });
        if is_program && lacks_rule && self.access(&path) == Access::Write {
            let entry = Given { caller, folder: libc::AT_FDCWD, text: path.as_bytes() }.entry()?;
            self.check_entry(&entry)?;
            if let Some(granted) = &mut self.granted {
                let copy = granted.spares.replace(&program, &entry)?;
                granted.add_file(&copy, Access::Read);
            }
        }
        Ok(())
    }
}
