//! What this executable does when a test starts it.

use std::io::{BufRead, Read, Write};
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::AsHandle;
use std::process::{Command, ExitCode};

use hedgerow_windows::launch::{helper, runner};
use hedgerow_windows::sys::console;
use hedgerow_windows::sys::pipe::{self, Flow};
use hedgerow_windows::sys::token::Token;
use hedgerow_windows::text::Wide;

pub fn play() -> Option<ExitCode> {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let text = |index: usize| arguments[index].to_str().unwrap();
    match arguments.first()?.to_str()? {
        // The real runner with its own token, which is all that Wine can give.
        "serve" => runner::serve(text(1), text(2), |_, _| Ok(Token::current_for_change().unwrap())).unwrap(),
        helper::ARGUMENT => helper::serve(crate::leftovers::launch),
        "print-arguments" => {
            let arguments: Vec<Wide> = arguments[1..].iter().map(|argument| argument.encode_wide().collect()).collect();
            print!("{}", serde_json::to_string(&arguments).unwrap());
        }
        "print-surroundings" => {
            eprint!("{}|{}", std::env::var("GREETING").unwrap(), std::env::current_dir().unwrap().display());
            std::io::copy(&mut std::io::stdin(), &mut std::io::stdout()).unwrap();
            std::io::stdout().flush().unwrap();
            std::process::exit(0x1234_5678);
        }
        "print-station" => print!("{}", crate::objects::own_station()),
        "echo-a-line" => {
            let open = |name| std::fs::File::options().read(true).write(true).open(name).unwrap();
            let mut line = String::new();
            std::io::BufReader::new(open("CONIN$")).read_line(&mut line).unwrap();
            open("CONOUT$").write_all(line.to_uppercase().as_bytes()).unwrap();
        }
        "write-to-handles" => {
            std::io::stdin().lines().for_each(|number| crate::objects::write_to(number.unwrap().parse().unwrap()));
        }
        "judge-consoles" => {
            let write_only =
                |name| console::is_console(std::fs::File::options().write(true).open(name).unwrap().as_handle());
            return Some(ExitCode::from(u8::from(write_only("CONOUT$")) + 2 * u8::from(write_only("NUL"))));
        }
        "connect" => {
            let _pipe = pipe::connect(text(1), Flow::ToServer, text(2).parse().unwrap()).unwrap();
            std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
        }
        "linger" => loop {
            std::thread::park();
        },
        "leave-a-child" => {
            #[expect(clippy::zombie_processes, reason = "the job must end it")]
            Command::new(std::env::current_exe().unwrap()).arg("linger").spawn().unwrap();
            println!("started");
            std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
        }
        "leave-a-server" => {
            let (mut ready, writer) = std::io::pipe().unwrap();
            #[expect(clippy::zombie_processes, reason = "it is meant to stay")]
            Command::new(std::env::current_exe().unwrap()).arg("shout-lines").stderr(writer).spawn().unwrap();
            ready.read_exact(&mut [0]).unwrap();
            print!("launched");
            return Some(ExitCode::from(7));
        }
        "shout-lines" => {
            eprint!("!");
            for line in std::io::stdin().lines() {
                println!("{}", line.unwrap().to_uppercase());
            }
        }
        _ => return None,
    }
    Some(ExitCode::SUCCESS)
}
