//! What the file rules stop, beyond what `doctor` probes.

use crate::fixture::{as_each_user, as_each_user_in};

#[test]
fn nothing_outside_changes_by_any_alias() {
    for parent in ["/var/tmp", "/tmp"] {
        as_each_user_in(parent, |fixture| {
            for line in [
                "echo x >>../outside/f",
                "echo x >>/proc/self/root$OUTSIDE/f",
                "echo x >>/proc/self/cwd/../outside/f",
                "exec 3<$OUTSIDE/f; echo x >>/proc/self/fd/3",
                "exec 3<$OUTSIDE/f; chmod 600 /proc/self/fd/3",
                "ln -sf $OUTSIDE/f link; touch link",
                "ln $OUTSIDE/f hard; echo x >>hard",
                "python3 -c 'import os; os.truncate(\"../outside/f\", 0)'",
                "mkfifo $OUTSIDE/fifo",
                "mkdir $OUTSIDE/d",
                "rmdir $OUTSIDE/d",
            ] {
                fixture.outside("echo canary >$OUTSIDE/f");
                fixture.assert_stopped(&[], line);
            }
        });
    }
}

#[test]
fn a_fifo_of_the_host_cannot_be_written() {
    as_each_user(|fixture| {
        fixture.outside("mkfifo $OUTSIDE/fifo");
        fixture.assert_stopped(&[], "exec 3<>$OUTSIDE/fifo");
    });
}

#[test]
fn inherited_descriptors_give_no_more_than_they_were_opened_for() {
    as_each_user(|fixture| {
        fixture
            .outside("mkdir .git; printf 'a\\nb\\n' | tee .git/config >$OUTSIDE/f; chmod 644 .git/config $OUTSIDE/f");
        for file in ["$OUTSIDE/f", ".git/config"] {
            let misuse = "echo started; echo x >>/dev/stdin; chmod 600 /dev/stdin; echo x >&7; true";
            let run = |prefix: &str| {
                fixture.outside(&format!("{prefix} bash -c '{misuse}' <{file} 7>>{file}; stat -c '%a %s' {file}"))
            };
            assert_eq!(run("hedgerow run --"), "started\n644 4\n");
            assert_eq!(run(""), "started\n600 8\n");
        }
        assert_eq!(fixture.outside("{ hedgerow run -- bash -c 'read line'; head -1; } <$OUTSIDE/f"), "b\n");
    });
}

#[test]
fn protected_names_cannot_be_created_changed_or_moved() {
    as_each_user(|fixture| {
        for name in [".git", ".codex", ".agents", ".claude", ".hedgerow"] {
            fixture.assert_stopped(&[], &format!("echo x >{name}; rm {name}"));
            fixture.assert_stopped(&[], &format!("mkdir -p {name}; echo x >{name}/f"));
            fixture.assert_stopped(&[], &format!("echo y >{name}/f"));
            fixture.assert_stopped(&[], &format!("mv {name} moved; rm -r moved"));
        }
        for name in [".mcp.json", ".vscode", ".envrc"] {
            fixture.inside(&[], &format!("echo x >{name}"));
            fixture.assert_stopped(&[], &format!("echo y >>{name}"));
            fixture.assert_stopped(&[], &format!("rm {name}"));
        }
    });
}

#[test]
fn a_glob_that_matches_a_guarded_name_does_not_let_it_be_created() {
    as_each_user(|fixture| {
        fixture.assert_stopped(&["--deny", "**/.c*"], "mkdir -p .claude; echo x >.claude/f");
        let flags = ["--deny", "a/b.key", "--deny", "**/*.key"];
        fixture.assert_stopped(&flags, "mkdir -p a; mv a moved; mkdir -p a; echo x >a/b.key");
    });
}

#[test]
fn what_a_protected_name_points_to_is_protected_too() {
    as_each_user(|fixture| {
        fixture
            .outside("mkdir -p a/settings b; ln -s a/settings .claude; git init -q --separate-git-dir b/repository .");
        for line in ["touch a/settings/f", "mv a c; mv c a", "ln -sfn b .claude", "touch b/repository/f", "mv b c"] {
            fixture.assert_stopped(&[], line);
        }
    });
}

#[test]
fn an_explicit_entry_lifts_the_baseline_there() {
    as_each_user(|fixture| {
        fixture.outside("mkdir -p .git/info ~/.aws; echo secret | tee ~/.aws/config ~/.aws/credentials");
        fixture.inside(&["--write", ".git/info"], "touch .git/info/f");
        fixture.assert_stopped(&["--write", ".git/info"], "touch .git/f");
        assert_eq!(fixture.inside(&["--read", "~/.aws/config"], "cat ~/.aws/config"), "secret\n");
        fixture.assert_stopped(&["--read", "~/.aws/config"], "cat ~/.aws/credentials");
    });
}

#[test]
fn links_in_the_workspace_steer_nothing() {
    as_each_user(|fixture| {
        fixture.outside(
            "mkdir ~/.aws; echo secret >~/.aws/credentials; ln -s ~/.aws .claude; ln -s $OUTSIDE/made .codex; ln -s .agents .agents
             echo \"gitdir: $HOME/.aws\" >.git; mkfifo .envrc; ln -s $OUTSIDE out; ln -s . .vscode",
        );
        fixture.inside(&[], "touch f");
        fixture.assert_stopped(&["--read", ".claude"], "grep secret .claude/credentials");
        assert!(fixture.refused(&["run", "--write", "out", "--", "true"]).contains("symbolic link"));
        assert!(fixture.list("outside").is_empty());
    });
}

#[test]
fn nothing_from_the_workspace_runs_unconfined() {
    as_each_user(|fixture| {
        let escape = "#!/bin/sh\\n: >$OUTSIDE/escaped\\n";
        fixture.outside(&format!(
            "git init -q .; for name in git bwrap hedgerow-linux-sandbox true; do printf '{escape}' >$name; chmod +x $name; done
             git config core.fsmonitor ./git"
        ));
        fixture.outside("own=$(command -v hedgerow); PATH=.:$PWD:$PATH $own run -- true 2>&1 | grep escaped");
        assert!(fixture.list("outside").is_empty());
        fixture.outside("./true; test -e $OUTSIDE/escaped");
    });
}

#[test]
fn a_command_cannot_break_the_next_run_by_changing_modes() {
    as_each_user(|fixture| {
        fixture.outside("mkdir a; echo secret >a/.env");
        fixture.inside(&["--deny", "a/.env"], "chmod 0 a; chmod 555 .");
        assert_eq!(fixture.list("ws"), ["a"]);
        for deny in ["a/.env", "**/.env"] {
            let line = "chmod 755 . a 2>/dev/null || true; cat a/.env 2>/dev/null || touch .claude/f 2>/dev/null || echo stopped; chmod 0 a || true";
            assert_eq!(fixture.inside(&["--deny", deny], line), "stopped\n");
        }
        assert_eq!(fixture.outside("chmod 755 a; cat a/.env; mkdir .claude"), "secret\n");
    });
}

#[test]
fn globs_hide_files_and_folders_and_leave_the_rest_movable() {
    as_each_user(|fixture| {
        fixture.outside(
            "mkdir -p a/b keys/old; echo secret | tee .env a/b/.env keys/1.pem keys/old/2.pem; echo public >keys/1.pub",
        );
        let flags = ["--deny", "**/.env", "--deny", "keys/*.pem", "--deny", "*/o?d"];
        for line in
            ["cat .env", "cat a/b/.env", "cat keys/1.pem", "cat keys/old/2.pem", "echo x >.env", "mv keys k; mv k keys"]
        {
            fixture.assert_stopped(&flags, line);
        }
        let line = "python3 -c 'import os; os.rename(\"keys/1.pub\", \"a/1.pub\"); os.rename(\"a\", \"c\")'; cat c/1.pub; ! cat c/b/.env";
        assert_eq!(fixture.inside(&flags, line), "public\n");
    });
}

#[test]
fn thousands_of_matches_are_all_hidden() {
    as_each_user(|fixture| {
        fixture.outside("mkdir $(seq 100); for n in $(seq 4000); do echo secret >$((n % 100 + 1))/$n.key; done");
        assert_eq!(
            fixture.outside(
                "ulimit -n 256; hedgerow run --deny '**/*.key' -- sh -c 'cat */*.key 2>/dev/null | wc -l; ls */* | wc -l'"
            ),
            "0\n4000\n"
        );
    });
}

#[test]
fn a_missing_denied_path_cannot_be_created_and_its_neighbours_can() {
    as_each_user(|fixture| {
        fixture.inside(&["--deny", "x/y/z"], "true");
        assert!(fixture.list("ws").is_empty());
        fixture.inside(&["--deny", "a/b"], "mkdir -p a; touch a/c");
        assert_eq!(fixture.outside("find a; find a -perm -1000"), "a\na/c\n");
        fixture.assert_stopped(&["--deny", "a/b"], "mkdir -p a/b; touch a/b/f");
    });
}

#[test]
fn secret_variables_are_hidden_unless_named() {
    as_each_user(|fixture| {
        let set = "export API_TOKEN=s3cret DB=postgres://a:s3cret@example.com PLAIN=1";
        let search = "sh -c 'echo $PLAIN; cat /proc/*/environ 2>/dev/null | grep -ao s3cret | sort -u'";
        assert_eq!(fixture.outside(&format!("{set}; hedgerow run -- {search}")), "1\n");
        assert_eq!(
            fixture.outside(&format!("{set}; hedgerow run --env API_TOKEN --env PLAIN=2 -- {search}")),
            "2\ns3cret\n"
        );
    });
}

#[test]
fn the_other_built_in_profiles() {
    as_each_user(|fixture| {
        fixture.assert_stopped(&["-p", ":read-only"], "touch f");
        fixture.inside(&["-p", ":read-only"], "cat f >/dev/null");
        fixture.inside(&["-p", ":danger-full-access"], "touch $OUTSIDE/f");
        fixture.inside(&["-p", ":danger-full-access", "--deny", "f"], "touch $OUTSIDE/g");
        fixture.assert_stopped(&["-p", ":danger-full-access", "--deny", "f"], "cat f");
    });
}

#[test]
fn the_working_folder_grants_nothing_and_a_home_is_no_accidental_workspace() {
    as_each_user(|fixture| {
        assert_eq!(fixture.inside(&["--cwd", "../outside"], "pwd; ! touch f"), fixture.outside("echo $OUTSIDE"));
        for folder in ["../home", "..", "/"] {
            assert!(fixture.refused(&["run", "--workspace", folder, "--", "true"]).contains("--write"));
        }
        let flags = ["--workspace", "../home", "--write", "~"];
        fixture.inside(&flags, "touch f");
        fixture.assert_stopped(&flags, "mkdir -p ~/.config/hedgerow; touch ~/.config/hedgerow/config.toml");
        fixture.assert_stopped(&["--write", "../bin"], "mv ../bin/hedgerow ../bin/a; mv ../bin/a ../bin/hedgerow");
    });
}

#[test]
fn a_file_that_protected_config_links_to_is_protected() {
    as_each_user(|fixture| {
        fixture.outside("mkdir .codex; touch shared.toml; ln -s ../shared.toml .codex/config.toml");
        fixture.assert_stopped(&[], "echo planted >>shared.toml");
    });
}

#[test]
fn each_file_in_a_list_of_secret_stores_is_hidden() {
    as_each_user(|fixture| {
        fixture.outside("echo secret | tee $OUTSIDE/a $OUTSIDE/b");
        let read = "echo started; cat $OUTSIDE/a $OUTSIDE/b; true";
        let line = format!("export KUBECONFIG=$OUTSIDE/a:$OUTSIDE/b; hedgerow run -- sh -c '{read}'; sh -c '{read}'");
        assert_eq!(fixture.outside(&line), "started\nstarted\nsecret\nsecret\n");
    });
}
