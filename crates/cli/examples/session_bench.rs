//! The library's part of the session benchmark. For each line `[command, count, watch]`, it prints the milliseconds
//! of one run.

use std::io::{self, BufReader};
use std::time::Instant;

use hedgerow::{Manager, Permissions, Session, Stdio};
use hedgerow_cli::Result;

fn main() -> Result<()> {
    hedgerow::init();
    let mut session = Session::new(Manager::new(".", Permissions::default())?);
    for line in io::stdin().lines() {
        let (words, count, watch): (Vec<String>, u32, bool) = serde_json::from_str(&line?)?;
        let start = Instant::now();
        for _ in 0..count {
            run(&mut session, &words, watch)?.then_some(()).ok_or("the command failed")?;
        }
        println!("{}", (start.elapsed() / count).as_secs_f64() * 1e3);
    }
    Ok(())
}

fn run(session: &mut Session, words: &[String], watch: bool) -> Result<bool> {
    let (program, arguments) = words.split_first().ok_or("the command is empty")?;
    let mut command = session.command(program)?;
    command.args(arguments).watch_denials(watch);
    if arguments.is_empty() {
        return Ok(command.output()?.outcome.success());
    }
    // A flood is read and dropped.
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?;
    io::copy(&mut BufReader::with_capacity(1 << 18, child.stdout.take().ok_or("no output")?), &mut io::sink())?;
    Ok(child.wait()?.success())
}
