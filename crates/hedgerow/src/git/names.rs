//! Which names a file system takes for the same file, or for something other than a file.

use hedgerow_policy::git::spelling;
use hedgerow_policy::{AbsPath, Os};

pub(super) const HOST: Os = match (cfg!(windows), cfg!(target_os = "macos")) {
    (true, _) => Os::Windows,
    (_, true) => Os::Macos,
    _ => Os::Linux,
};

const DEVICES: [&str; 6] = ["con", "prn", "aux", "nul", "conin$", "conout$"];

/// Whether `os` takes each name in `path` as it is written.
pub(super) fn is_literal(os: Os, path: &str) -> bool {
    // A colon starts a stream's name, and dots and spaces at the end are dropped.
    let is_special = |letter: char| letter < ' ' || r#"\:*?"<>|"#.contains(letter);
    let is_plain = |name: &str| !(name.contains(is_special) || name.ends_with(['.', ' ']) || is_device(name));
    os != Os::Windows || path.split('/').all(is_plain)
}

/// Whether `path` might lead to a file that has another name than the one written, letter case aside.
pub(super) fn may_be_alias(os: Os, path: &[u8]) -> bool {
    os == Os::Windows
        && !str::from_utf8(path).is_ok_and(|path| is_literal(os, path) && !path.split('/').any(is_like_short_name))
}

/// Whether the two are one name where letter case is ignored. It errs towards yes.
pub(super) fn are_alike(one: &str, other: &str) -> bool {
    let folded = |name: &str| name.to_uppercase().to_lowercase();
    one.eq_ignore_ascii_case(other) || (!(one.is_ascii() && other.is_ascii()) && folded(one) == folded(other))
}

/// Whether one path is the other or lies in it, in any letter case.
pub(super) fn overlap(one: &str, other: &str) -> bool {
    one.split('/').zip(other.split('/')).all(|(one, other)| are_alike(one, other))
}

/// The way from `folder` down to `path`, as git writes it. A setting may spell `folder` in another letter case.
pub(super) fn below(os: Os, path: &AbsPath, folder: &AbsPath) -> Option<String> {
    let [path, folder] = [path, folder].map(|it| String::from_utf8_lossy(&spelling(it)).into_owned());
    let mut names = path.split('/');
    let is_same = |one: &str, other: &str| one == other || (os != Os::Linux && are_alike(one, other));
    let is_inside = folder.split_terminator('/').all(|name| names.next().is_some_and(|next| is_same(name, next)));
    is_inside.then(|| Vec::from_iter(names).join("/"))
}

/// Whether `path` stays below the work tree and outside `.git`. As in git, NTFS's spellings of that count on every OS.
pub(super) fn is_in_work_tree(path: &[u8]) -> bool {
    let is_special = |name: &[u8]| {
        let name = String::from_utf8_lossy(name).to_ascii_lowercase();
        let rest = name.strip_prefix(".git").or(name.strip_prefix("git~1"));
        rest.is_some_and(|rest| rest.trim_start_matches(['.', ' ']).chars().next().is_none_or(|next| next == ':'))
    };
    !path.split(|&byte| byte == b'/').any(|name| matches!(name, b"" | b"." | b".."))
        && !path.split(|byte| br"/\".contains(byte)).any(is_special)
}

fn is_device(name: &str) -> bool {
    let stem = name.split('.').next().unwrap_or(name).trim_end_matches(' ');
    let is_port = stem.split_at_checked(3).is_some_and(|(kind, number)| {
        ["com", "lpt"].iter().any(|port| kind.eq_ignore_ascii_case(port))
            && number.parse().is_ok_and(|digit: char| digit.is_ascii_digit() || "¹²³".contains(digit))
    });
    is_port || DEVICES.iter().any(|device| stem.eq_ignore_ascii_case(device))
}

/// NTFS can give a long name a second one, such as `HUSKY~1` or `GI7EBA~1.TXT`.
fn is_like_short_name(name: &str) -> bool {
    let (stem, extension) = name.split_once('.').unwrap_or((name, ""));
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    stem.rsplit_once('~').is_some_and(|(_, number)| is_number(number))
        && stem.chars().count() <= 8
        && extension.chars().count() <= 3
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_does_not_take_every_name_as_written() {
        let odd = [
            "a.",
            "a /b",
            "a/.. /b",
            "a/../b",
            r"a\b",
            "a:stream",
            "a::$INDEX_ALLOCATION/b",
            "C:/a",
            "a?",
            "a\"",
            "a\tb",
            "NUL",
            "a/con.txt",
            "aux .tar.gz/b",
            "COM1",
            "lpt²",
            "CONOUT$",
        ];
        for path in odd {
            assert!(!is_literal(Os::Windows, path) && may_be_alias(Os::Windows, path.as_bytes()), "{path}");
            assert!(is_literal(Os::Linux, path) && !may_be_alias(Os::Macos, path.as_bytes()), "{path}");
        }
        for path in ["GIT~2/config", "a/husky~1/b", "GI7EBA~1", "CONFIG~1.TOM", "A~123456"] {
            assert!(is_literal(Os::Windows, path) && may_be_alias(Os::Windows, path.as_bytes()), "{path}");
        }
        assert!(may_be_alias(Os::Windows, b"\xff"));
        for path in
            [".a/b c.d", "console", "com10", "null.rs", "a.con", "a~", "a~b", "long name~1", "a~1.html", "é/çaé"]
        {
            assert!(!may_be_alias(Os::Windows, path.as_bytes()), "{path}");
        }
    }

    #[test]
    fn paths_overlap_in_any_letter_case() {
        for (one, other) in [(".husky", ".HUSKY/a"), ("a/É/c", "A/é"), ("hooKſ", "hooks"), ("gıt", "GIT")] {
            assert!(overlap(one, other) && overlap(other, one), "{one}");
        }
        assert!(!overlap("hooks", "hooks2/a") && !overlap("a/b", "a/c") && !overlap("é", "e"));
    }

    #[test]
    fn a_path_below_a_folder_is_written_as_git_would() {
        let way = |os, [path, folder]: [&str; 2]| {
            below(os, &AbsPath::parse(os, path).unwrap(), &AbsPath::parse(os, folder).unwrap())
        };
        assert_eq!(way(Os::Windows, [r"C:\WS\tools\hooks", r"C:\ws"]).unwrap(), "tools/hooks");
        assert_eq!(way(Os::Linux, [r"/a\b", "/"]).unwrap(), r"a\b");
        assert_eq!([way(Os::Linux, ["/WS/a", "/ws"]), way(Os::Windows, [r"D:\ws\a", r"C:\ws"])], [None, None]);
    }

    #[test]
    fn no_spelling_of_a_git_folder_is_in_the_work_tree() {
        for path in [".GIT/a", "a/.git. /b", "GIT~1/a", ".git::$INDEX_ALLOCATION/a", r"a\.git\b", "../a", "/a", "a/./b"]
        {
            assert!(!is_in_work_tree(path.as_bytes()), "{path}");
        }
        for path in [".gitignore", ".github/a", "a.git/b", r"a\x2db", r"a\\b"] {
            assert!(is_in_work_tree(path.as_bytes()), "{path}");
        }
    }
}
