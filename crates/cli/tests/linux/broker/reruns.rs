//! Ordinary tools succeed when they are run again with the grants that their report suggests.

use std::collections::BTreeSet;

use super::denials::{report, words};
use super::{CONTAINER, PLAIN, run};
use crate::fixture::Fixture;

/// Makes the files anew. `a` and `b` are read-only, and lead to such folders from the workspace.
const SCENE: &str = "rm -rf ./* ../outside/*; mkdir -p ../outside/{a/{tree/{sub,.git},empty,deep/1/2/3/4/5/6},b} own/sub
    echo x | tee ../outside/a/{file,.envrc,tree/{file,sub/file},deep/1/2/3/4/5/6/file} own/{file,sub/file} ../outside/b/file
    tar cf own.tar own; tar cf file.tar -C own file; ln -s ../outside/{a,b} .
    mkdir -p ~/.aws; touch ~/.aws/key";

/// A shell line, and all that it may be granted, in `outside`.
const TOOLS: &[(&str, &str)] = &[
    ("rm -r a/tree", "a"),
    ("rm -rf a/deep", "a"),
    ("rm -r a/tree/sub a/tree/file", "a/tree"),
    ("rm a/tree/sub/file", "a/tree/sub"),
    ("rm a/.envrc", "a a/.envrc"),
    ("chmod -R go-r a/tree; rm -r a/tree", "a"),
    ("find a/tree -name file -delete", "a/tree a/tree/sub"),
    ("python3 -SBc 'import shutil; shutil.rmtree(\"a/deep\")'", "a"),
    ("node -e 'fs.rmSync(\"a/deep\", {recursive: true})'", "a"),
    ("rmdir a/empty", "a"),
    ("mkdir -p a/x/y/z", "a"),
    ("mv a/file b/new", "a b"),
    ("mv a/file b", "a b"),
    ("mv a/tree b", "a b"),
    ("mv a/tree .", "a"),
    ("mv own a", "a"),
    ("mv ~/.aws/key b", "../home/.aws b"),
    ("mv a/tree a/new", "a"),
    ("python3 -SBc 'import shutil; shutil.move(\"a/file\", \"b/new\")'", "a b"),
    ("cp -a own a", "a"),
    ("cp -r own/. a/tree", "a/tree/file a/tree/sub/file"),
    ("ln -s file a/new", "a"),
    ("ln -sf tree a/file", "a"),
    ("ln a/file a/new", "a a/file"),
    ("sed -i s/x/y/ a/file", "a"),
    ("tar xf own.tar -C a", "a"),
    ("tar xf file.tar -C a/tree", "a/tree"),
    ("install own/file a/file", "a"),
    ("install -D own/file a/x/y/file", "a"),
    ("echo y >a/file.new && mv a/file.new a/file", "a"),
    ("echo y >new && mv new a/file", "a"),
];

fn rerun_each(host: &str) {
    let (fixture, mut wrong) = (Fixture::new(), Vec::new());
    for (line, expected) in TOOLS {
        fixture.outside(SCENE);
        let report = report(&fixture, host, "", &format!("if ({line}); then exit 1; fi"));
        let grants = report["denials"].as_array().unwrap().iter().flat_map(|denial| words(&denial["grant"]));
        let paths: BTreeSet<_> = grants.filter(|word| *word != "--write").collect();
        fixture.outside(SCENE);
        let real = |name| fixture.path("outside").join(name).canonicalize().unwrap();
        let is_small = paths.iter().all(|path| expected.split(' ').any(|name| real(name) == **path));
        let flags: Vec<_> = paths.iter().flat_map(|path| ["--write", path]).collect();
        let outcome = run(&fixture, host, &flags.join(" "), &format!("if ({line}) 2>&1; then echo done; fi"));
        if outcome != "done\n" || !is_small {
            wrong.push(format!("`{line}`, with {paths:?}: {outcome}"));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn with_mounts() {
    rerun_each(PLAIN);
}

#[test]
fn with_the_broker() {
    rerun_each(CONTAINER);
}
