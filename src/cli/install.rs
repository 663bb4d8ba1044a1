//! `tb-suite init`, `completions` and `man`: what an installed binary needs beside itself.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Command;
use clap_complete::Shell;
use include_dir::Dir;

use super::exit::Exit;
use super::output::{print, print_lines};
use crate::model::counted;
use crate::scenario::released::SCHEMA_FILE;
use crate::scenario::{self, SHIPPED};

pub const VERSION: &str = if cfg!(feature = "link-hip") {
    concat!(env!("CARGO_PKG_VERSION"), "\nfeatures: link-hip (CUDA, verbs and MPI are opened at run time)")
} else {
    concat!(env!("CARGO_PKG_VERSION"), "\nfeatures: none (HIP, CUDA, verbs and MPI are opened at run time)")
};

/// Each file's path and text. A scenario starts with the line that leads editors to the schema.
fn files(folder: &Dir<'_>) -> Vec<(PathBuf, String)> {
    let here = folder.files().map(|file| {
        let (text, depth) = (String::from_utf8_lossy(file.contents()), file.path().components().count() - 1);
        let heading = format!("#:schema {}{SCHEMA_FILE}\n", "../".repeat(depth));
        (file.path().to_owned(), if text.contains("\n[[test]]") { heading + &text } else { text.into_owned() })
    });
    here.chain(folder.dirs().flat_map(files)).collect()
}

/// Whether the file was new.
fn write_new(path: &Path, text: &str) -> std::io::Result<bool> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    match File::create_new(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        // Half a file would be kept by the next `init`.
        file => file?.write_all(text.as_bytes()).map(|()| true).inspect_err(|_| drop(fs::remove_file(path))),
    }
}

pub fn init(dir: &Path, updates: bool) -> Result<Exit> {
    let schema = (SCHEMA_FILE.into(), format!("{:#}\n", scenario::schema()));
    let (name, shipped) = (dir.display().to_string(), files(&SHIPPED).into_iter().chain([schema]));
    let argument =
        shlex::try_quote(&if name.starts_with('-') { format!("./{name}") } else { name.clone() })?.into_owned();
    if updates {
        return super::update::update(dir, &argument, shipped.collect());
    }
    let (mut written, mut kept) = (0, 0);
    for (path, text) in shipped {
        let path = dir.join(path);
        let is_new = write_new(&path, &text).with_context(|| format!("cannot write {}", path.display()))?;
        *(if is_new { &mut written } else { &mut kept }) += 1;
    }
    let kept = if kept > 0 { format!(", and kept the {} already there", counted(kept, "file")) } else { String::new() };
    let lines = [
        format!("Wrote {} to {name}{kept}. Next:", counted(written, "file")),
        format!("  tb-suite run {argument} --tag quick"),
    ];
    print_lines(lines).map(|()| Exit::Passed)
}

pub fn completions(all: Command, shell: Shell) -> Result<Exit> {
    // clap_complete offers hidden commands too.
    let shown = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let mut command = Command::new("tb-suite").version(VERSION).subcommands(shown);
    // clap_complete panics where it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "tb-suite", &mut script);
    // For bash it spells the hyphen in our name in two ways, and then no subcommand's flags are found.
    let script = String::from_utf8_lossy(&script).replace("tb__subcmd__suite", "tb__suite");
    print(|out| out.write_all(script.as_bytes())).map(|()| Exit::Passed)
}

pub fn man(command: Command, dir: &Path) -> Result<Exit> {
    let written = fs::create_dir_all(dir).and_then(|()| clap_mangen::generate_to(command, dir));
    written.map(|()| Exit::Passed).with_context(|| format!("cannot write to {}", dir.display()))
}
