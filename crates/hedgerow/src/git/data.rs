//! What is known to be data in a git folder. Whatever is not described here never reaches a real one.

use super::items::Value;
use super::names::{HOST, are_alike, is_literal};

/// The state of one work tree: single files, then folders that are carried whole or not at all.
pub(super) const STATE_FILES: [&str; 12] = [
    "HEAD",
    "ORIG_HEAD",
    "FETCH_HEAD",
    "MERGE_HEAD",
    "MERGE_AUTOSTASH",
    "AUTO_MERGE",
    "CHERRY_PICK_HEAD",
    "REVERT_HEAD",
    "REBASE_HEAD",
    "MERGE_MODE",
    "MERGE_MSG",
    "SQUASH_MSG",
];
pub(super) const STATE_FOLDERS: [&str; 3] = ["rebase-merge", "rebase-apply", "sequencer"];

/// `refs/replace` is left out: it makes git show other content than an object has.
const REF_KINDS: [&str; 4] = ["refs/heads/", "refs/tags/", "refs/remotes/", "refs/notes/"];
pub(super) const STASH: &str = "refs/stash";

/// The steps of a to-do list that only apply a commit. `exec` runs a program, and others name refs to write.
const STEPS: [&str; 15] =
    ["pick", "p", "reword", "r", "edit", "e", "squash", "s", "fixup", "f", "drop", "d", "revert", "break", "noop"];

/// `None` if the item is not known to be data. Otherwise, the revisions that must be complete before it is written.
pub(super) fn needs(name: &str, value: &Value) -> Option<Vec<String>> {
    let content = match value {
        Value::File(content) => content,
        Value::Folder(files) => {
            return files.iter().all(|(file, content)| is_sequencer_data(file, content)).then(Vec::new);
        }
    };
    let text = String::from_utf8_lossy(content);
    let line = text.trim_end();
    let commit = || is_object_id(line).then(|| vec![format!("{line}^{{commit}}")]);
    let points_to = |kind: &str| {
        line.strip_prefix("ref: ").filter(|target| target.starts_with(kind) && is_ref(target)).map(|_| Vec::new())
    };
    match name {
        "MERGE_MODE" | "MERGE_MSG" | "SQUASH_MSG" => Some(Vec::new()),
        "HEAD" => commit().or_else(|| points_to("refs/heads/")),
        "FETCH_HEAD" => text.lines().all(|line| line.split('\t').next().is_some_and(is_object_id)).then(Vec::new),
        _ if name == "shallow" || STATE_FILES.contains(&name) => text.lines().all(is_object_id).then(Vec::new),
        _ if !is_ref(name) => None,
        _ if name.starts_with("refs/heads/") || name == STASH => commit(),
        _ if is_object_id(line) => Some(vec![line.to_owned()]),
        _ => points_to("refs/remotes/").filter(|_| name.starts_with("refs/remotes/")),
    }
}

pub(super) fn is_object_id(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && is_hex(text)
}

pub(super) fn is_hex(text: &str) -> bool {
    text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// A ref of a kind that is carried over, named by the rules of `git check-ref-format`.
pub(super) fn is_ref(name: &str) -> bool {
    let is_bad = |letter: char| letter.is_ascii_control() || " ~^:?*[\\\u{fffd}".contains(letter);
    // In any letter case, it may be another ref's lock.
    let is_lock = |part: &str| part.rsplit_once('.').is_some_and(|(_, end)| are_alike(end, "lock"));
    (name == STASH || REF_KINDS.iter().any(|kind| name.starts_with(kind)))
        && !(name.contains(is_bad) || name.contains("..") || name.contains("@{") || name.ends_with('.'))
        && name.split('/').all(|part| !(part.is_empty() || part.starts_with('.') || is_lock(part)))
        && is_literal(HOST, name)
}

/// A file of a rebase, cherry-pick or revert that has stopped. Those that name a strategy or a signer are not data.
fn is_sequencer_data(name: &str, content: &[u8]) -> bool {
    let text = String::from_utf8_lossy(content);
    let is_step = |line: &str| {
        line.split([' ', '\t'])
            .find(|word| !word.is_empty())
            .is_none_or(|word| word.starts_with('#') || STEPS.contains(&word))
    };
    match name {
        "git-rebase-todo" | "git-rebase-todo.backup" | "done" | "todo" => text.lines().all(is_step),
        "head-name" => text.trim_end() == "detached HEAD" || is_ref(text.trim_end()),
        "author-script" => text.lines().all(is_author_line),
        "onto" | "orig-head" | "stopped-sha" | "amend" | "autostash" | "rewritten-list" | "rewritten-pending"
        | "head" | "abort-safety" | "msgnum" | "end" => text.split_ascii_whitespace().all(is_hex),
        "interactive"
        | "quiet"
        | "verbose"
        | "drop_redundant_commits"
        | "keep_redundant_commits"
        | "no-reschedule-failed-exec" => text.trim().is_empty(),
        "message" | "message-squash" | "message-fixup" | "patch" => true,
        "current-fixups" => text.lines().all(is_step),
        _ => false,
    }
}

/// Old versions of git give these lines to a shell.
fn is_author_line(line: &str) -> bool {
    let names = ["GIT_AUTHOR_NAME='", "GIT_AUTHOR_EMAIL='", "GIT_AUTHOR_DATE='"];
    let value = names.iter().find_map(|name| line.strip_prefix(name)?.strip_suffix('\''));
    value.is_some_and(|value| !value.replace(r"'\''", "").replace(r"'\!'", "").contains('\''))
}
