//! How the executables are linked.

use std::env;
use std::process::{Command, Stdio};

use embed_manifest::manifest::{ExecutionLevel, Setting, SupportedOS};
use embed_manifest::{embed_manifest, empty_manifest};

fn main() -> Result<(), embed_manifest::Error> {
    let target = |part: &str| env::var(format!("CARGO_CFG_TARGET_{part}")).unwrap_or_default();
    if target("OS") == "linux" && target("ENV") == "gnu" {
        // Loading one more shared library, for the unwinder, slows every launch.
        println!("cargo::rustc-link-lib=static:-bundle=gcc_eh");
    }
    if target("OS") == "linux" && env::var("PROFILE").is_ok_and(|profile| profile == "release") {
        // With its functions side by side, a launch maps a third of the pages.
        let order = format!("-T{}/launch-order.ld", env!("CARGO_MANIFEST_DIR"));
        if can_link_with(&order) == Some(true) {
            println!("cargo::rustc-link-arg-bins={order}");
        }
    }
    if target("OS") == "windows" {
        // Without a level, Windows may take a program with "setup" in its name for an installer.
        let manifest = empty_manifest().requested_execution_level(ExecutionLevel::AsInvoker);
        embed_manifest(manifest.supported_os(SupportedOS::Windows10..).long_path_aware(Setting::Enabled))?;
    }
    if target("ENV") == "msvc" {
        // Imports come from System32 only, not from the executable's folder, which a command may be able to write.
        println!("cargo::rustc-link-arg-bins=/DEPENDENTLOADFLAG:0x800");
    }
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-changed=launch-order.ld");
    Ok(())
}

/// Some linkers, such as mold and gold, do not read such a script.
fn can_link_with(argument: &str) -> Option<bool> {
    let (folder, flags) = (env::var_os("OUT_DIR")?, env::var("CARGO_ENCODED_RUSTFLAGS").ok()?);
    let source = std::path::Path::new(&folder).join("empty.rs");
    std::fs::write(&source, "fn main() {}").ok()?;
    let mut rustc = Command::new(env::var_os("RUSTC")?);
    rustc.arg(source).arg("--out-dir").arg(folder).args(["--target", &env::var("TARGET").ok()?]);
    rustc.args(flags.split_terminator('\x1f')).args(env::var("RUSTC_LINKER").map(|name| format!("-Clinker={name}")));
    Some(rustc.arg(format!("-Clink-arg={argument}")).stderr(Stdio::null()).status().ok()?.success())
}
