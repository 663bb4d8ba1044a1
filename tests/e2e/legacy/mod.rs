//! `tb-suite legacy`: TransferBench's command line, presets and tables.

mod command_line;
pub mod harnesses;
mod stand_in;
mod tables;
mod transfers;

use crate::sandbox::{Outcome, Sandbox};

/// `./TransferBench` is the binary under that name, on the simulated `machine`, which is a shipped name or a file's text.
fn on(machine: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let name = if machine.contains('=') { "m.toml" } else { machine };
    sandbox.write("m.toml", machine).set("SWEEP_FILE", "sweep.cfg");
    sandbox.write("TransferBench", format!("#!/bin/bash\nexec -a TransferBench tb-suite --simulate {name} \"$@\"\n"));
    sandbox.shell("chmod +x TransferBench").exits(0);
    sandbox
}

/// `words` are variables, and then arguments.
fn command(program: &str, words: &str) -> String {
    let words = shlex::split(words).unwrap();
    let (variables, arguments) = words.split_at(words.iter().take_while(|word| word.contains('=')).count());
    let quoted = |words: &[String]| shlex::try_join(words.iter().map(String::as_str)).unwrap();
    format!("env {} {program} {}", quoted(variables), quoted(arguments))
}

fn simulated(sandbox: &Sandbox, words: &str) -> Outcome {
    sandbox.shell(&command("./TransferBench", words))
}

fn measured(sandbox: &Sandbox, words: &str) -> Outcome {
    sandbox.shell(&command("tb-suite legacy", words))
}

/// The groups of the first match.
#[track_caller]
fn numbers(text: &str, pattern: &str) -> Vec<f64> {
    let found =
        regex_lite::Regex::new(pattern).unwrap().captures(text).unwrap_or_else(|| panic!("no `{pattern}` in\n{text}"));
    found.iter().skip(1).map(|group| group.unwrap().as_str().parse().unwrap()).collect()
}
