//! The connection's sessions, and the questions and grants that go to them.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use hedgerow::{Manager, Question, Scope, Session};

use crate::fault::{Code, Fault, Result};
use crate::grants::Wish;
use crate::protocol::{
    Approve, Approved, Check, Context, Done, Explain, Grant, InSession, Listed, LiveCommand, Open, Opened, Operation,
    Request, Requested, Stop, Stopped, Verdict,
};

const SESSION_LIMIT: usize = 256;
/// How many requests of a session may wait for approval. The oldest gives way.
const REQUEST_LIMIT: usize = 256;

/// Turns policy flags into a manager, and the folder where commands start if the flags name one.
pub type Opener = dyn Fn(Vec<OsString>) -> std::result::Result<(Manager, Option<PathBuf>), String>;

pub(crate) struct Entry {
    pub session: Session,
    /// Relative to the workspace.
    pub cwd: PathBuf,
    requests: BTreeMap<u64, Wish>,
}

pub(crate) struct Sessions<'a> {
    opener: &'a Opener,
    open: HashMap<u64, Entry>,
    last_id: u64,
}

/// Whether a command of `session` that starts in `cwd` may do `operation` on a path or on `HOST:PORT`.
pub fn check(
    session: &Session,
    cwd: &Path,
    operation: Operation,
    target: &str,
) -> std::result::Result<Verdict, String> {
    let question = match operation {
        _ if target.is_empty() => return Err("the target is empty".into()),
        Operation::Read => Question::Read(target.as_ref()),
        Operation::Write => Question::Write(target.as_ref()),
        Operation::Connect => Question::Connect(&target.parse().map_err(|error| format!("{error}"))?),
    };
    let answer = session.manager().and_then(|manager| manager.check(question, Some(cwd)));
    let answer = answer.map_err(|error| error.to_string())?;
    Ok(Verdict { allowed: answer.allowed, target: answer.target, rule: answer.rule })
}

impl<'a> Sessions<'a> {
    pub fn new(opener: &'a Opener) -> Self {
        Self { opener, open: HashMap::new(), last_id: 0 }
    }

    pub fn open(&mut self, Open { workspace, flags }: Open) -> Result<Opened> {
        if self.open.len() >= SESSION_LIMIT {
            return Err(Fault::new(Code::Limit, format_args!("at most {SESSION_LIMIT} sessions may be open")));
        }
        let workspace = workspace.map(|folder| format!("--workspace={}", folder.display()));
        let flags = workspace.into_iter().chain(flags).map(OsString::from).collect();
        let (manager, cwd) = (self.opener)(flags).map_err(|why| Fault::new(Code::Refused, why))?;
        // A wrong policy is reported now, and not by each command.
        manager.policy().map(drop)?;
        let workspace = manager.workspace().to_host().to_string_lossy().into_owned();
        self.last_id += 1;
        let entry = Entry { session: Session::new(manager), cwd: cwd.unwrap_or_default(), requests: BTreeMap::new() };
        self.open.insert(self.last_id, entry);
        Ok(Opened { session: self.last_id, workspace })
    }

    pub fn get(&mut self, id: u64) -> Result<&mut Entry> {
        self.open.get_mut(&id).ok_or_else(|| Fault::invalid(format_args!("there is no session {id}")))
    }

    pub fn close(&mut self, id: u64) -> Result<Done> {
        self.get(id)?;
        self.open.remove(&id);
        Ok(Done {})
    }

    pub fn check(&mut self, params: &Check) -> Result<Verdict> {
        let Entry { session, cwd, .. } = self.get(params.session)?;
        check(session, cwd, params.operation, &params.target).map_err(Fault::invalid)
    }

    pub fn explain(&mut self, params: &Explain) -> Result<impl serde::Serialize + use<>> {
        let Entry { session, cwd, .. } = self.get(params.session)?;
        let command: Vec<_> = params.command.iter().flatten().map(OsString::from).collect();
        Ok(session.manager()?.explain(None, Some(cwd), &command)?)
    }

    pub fn context(&mut self, params: &InSession) -> Result<Context> {
        let Entry { session, cwd, .. } = self.get(params.session)?;
        Ok(Context { context: session.manager()?.context(Some(cwd))? })
    }

    pub fn list(&mut self, params: &InSession) -> Result<Listed> {
        let describe = |live: hedgerow::LiveCommand| LiveCommand {
            pid: live.id,
            command: live.command.iter().map(|word| word.to_string_lossy().into_owned()).collect(),
            has_ended: live.has_ended,
        };
        Ok(Listed { commands: self.get(params.session)?.session.live_commands().into_iter().map(describe).collect() })
    }

    pub fn stop(&mut self, params: &Stop) -> Result<Stopped> {
        Ok(Stopped { stopped: self.get(params.session)?.session.stop(params.pid) })
    }

    pub fn request(&mut self, params: Request) -> Result<Requested> {
        self.last_id += 1;
        let (request, entry) = (self.last_id, self.get(params.session)?);
        let asked = wish(params.grant)?.resolved(&entry.session)?;
        let items = asked.items();
        entry.requests.insert(request, asked);
        if entry.requests.len() > REQUEST_LIMIT {
            entry.requests.pop_first();
        }
        Ok(Requested { request, items })
    }

    pub fn approve(&mut self, Approve { session, request, grant, once }: Approve) -> Result<Approved> {
        let (granted, entry) = (grant.map(wish).transpose()?, self.get(session)?);
        let asked = entry.requests.remove(&request);
        let asked = asked.ok_or_else(|| Fault::invalid(format_args!("there is no request {request}")))?;
        let scope = if once { Scope::Command } else { Scope::Session };
        Ok(Approved { items: asked.approve(granted.as_ref().unwrap_or(&asked), &mut entry.session, scope)?.items() })
    }
}

fn wish(grant: Grant) -> Result<Wish> {
    match grant {
        Grant::Flags(flags) => Wish::from_flags(&flags).map_err(Fault::invalid),
        Grant::Permissions(json) => {
            serde_json::from_value::<hedgerow::Grant>(json.into()).map(Wish::from).map_err(Fault::invalid)
        }
    }
}
